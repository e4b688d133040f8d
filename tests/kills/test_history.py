"""The checker is trusted because it catches a planted fault of every kind."""

import pytest

from tests.kills.history import History, LastRead, Marks, Outcome, Send, Transaction, check


class Run:
    """A sound one: two plain records, an aborted transaction, then a committed one."""

    def __init__(self):
        self.aborted = Transaction("group", 1, Outcome.REFUSED)
        self.committed = Transaction("group", 2, Outcome.DONE)
        self.history = History()
        self.sends = self.history.sends
        self.sends += [
            Send("plain", 0, b"a", None, Outcome.DONE, 0),
            Send("plain", 0, b"maybe"),
            Send("plain", 0, b"no", None, Outcome.REFUSED),
            Send("plain", 0, b"b", None, Outcome.DONE, 1),
            Send("txn", 0, b"draft", self.aborted, Outcome.DONE, 2),
            Send("txn", 0, b"x", self.committed, Outcome.DONE, 4),
            Send("txn", 0, b"y", self.committed, Outcome.DONE, 5),
        ]
        self.log = {0: b"a", 1: b"b", 4: b"x", 5: b"y"}
        self.polled = self.history.polls["reader", 0]
        self.marks = self.history.marks[0]
        self.marks += [Marks(0, 2, 3)]
        self.last = LastRead({0: self.log}, {0: Marks(0, 7, 7)}, {"group": 2})

    def broken_rules(self):
        return {violation.rule for violation in check(self.history, self.last)}


def test_a_sound_history_passes_with_its_gaps_and_unknowns():
    run = Run()
    run.polled += run.log.items()
    run.history.positions["group"].append(2)
    assert run.broken_rules() == set()


@pytest.mark.parametrize("landed", [True, False])
def test_a_transaction_of_unknown_fate_may_go_either_way(landed):
    run = Run()
    run.aborted.outcome = Outcome.UNKNOWN
    if landed:
        run.log[2] = b"draft"
    assert run.broken_rules() == set()


def unknown_and_torn(run):
    run.aborted.outcome = Outcome.UNKNOWN
    run.sends.insert(5, Send("txn", 0, b"rest of the draft", run.aborted))
    run.log[2] = b"draft"


PLANTED = {
    "a lost record": ("no_loss", lambda run: run.log.pop(1)),
    "a moved record": ("one_history", lambda run: run.log.update({2: run.log.pop(1)})),
    "a rewritten offset": ("one_history", lambda run: run.polled.append((0, b"other"))),
    "a doubled record": ("no_duplicate_no_stranger", lambda run: run.log.update({3: b"b"})),
    "a refused record": ("no_duplicate_no_stranger", lambda run: run.log.update({-1: b"no"})),
    "a stranger": ("no_duplicate_no_stranger", lambda run: run.log.update({3: b"who"})),
    "a late retry": ("no_duplicate_no_stranger", lambda run: run.log.update({3: b"maybe"})),
    "a skip": ("no_skip_no_step_back", lambda run: run.polled.append((1, b"b"))),
    "a step back": ("no_skip_no_step_back", lambda run: run.polled.extend([(0, b"a")] * 2)),
    "an aborted record": ("whole_transactions", lambda run: run.log.update({2: b"draft"})),
    "half a commit": ("whole_transactions", lambda run: run.log.pop(5)),
    "half an unknown": ("whole_transactions", unknown_and_torn),
    "a lost offset": ("whole_transactions", lambda run: run.last.positions.clear()),
    "an aborted offset": (
        "whole_transactions",
        lambda run: run.history.positions["group"].append(1),
    ),
    "crossed marks": ("ordered_marks", lambda run: run.marks.append(Marks(0, 5, 4))),
    "an end that went back": ("ordered_marks", lambda run: run.marks.append(Marks(0, 2, 9))),
    "a hanging transaction": ("progress", lambda run: run.last.marks.update({0: Marks(0, 6, 7)})),
    "a stuck producer": ("progress", lambda run: run.sends.append(Send("plain", 0, b"stuck"))),
}


@pytest.mark.parametrize("fault", PLANTED)
def test_a_planted_fault_breaks_its_own_rule_alone(fault):
    rule, plant = PLANTED[fault]
    run = Run()
    plant(run)
    assert run.broken_rules() == {rule}
