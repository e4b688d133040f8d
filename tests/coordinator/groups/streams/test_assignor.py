"""The sticky assignor, on seeded groups."""

from collections import Counter
from random import Random

import pytest

from wirebroker.coordinator.groups.streams.assignor import assign
from wirebroker.coordinator.groups.streams.members import (
    CurrentAssignment,
    MemberMetadata,
    StreamsMember,
    TaskOffsets,
)
from wirebroker.coordinator.groups.streams.tasks import NO_TASKS, Task, Tasks


def members_of(names, held=None):
    """Those whose names start alike share a process."""
    return [
        StreamsMember(
            name,
            MemberMetadata(process_id=name[0]),
            CurrentAssignment(assigned=(held or {}).get(name, NO_TASKS)),
        )
        for name in names
    ]


def tasks_of(*counts):
    return [Task(str(number), n) for number, count in enumerate(counts) for n in range(count)]


@pytest.mark.parametrize("seed", range(4))
def test_each_task_runs_once_and_its_standbys_are_in_other_processes(seed):
    random, targets = Random(seed), {}
    for _ in range(40):
        names = random.sample([p + t for p in "abcd" for t in "123"], random.randint(1, 8))
        tasks = tasks_of(*(random.randint(1, 6) for _ in range(3)))
        stateful = [task for task in tasks if task.subtopology != "0"]
        standbys = random.randint(0, 3)
        members = members_of(names, targets)

        targets = assign(members, tasks, stateful, standbys)

        assert sorted(task for each in targets.values() for task in each.active) == tasks
        copies = Counter(task for each in targets.values() for task in each.standby)
        possible = min(standbys, len({name[0] for name in names}) - 1)
        assert copies == Counter(stateful * possible)
        places = Counter((n[0], t) for n, each in targets.items() for role in each for t in role)
        assert max(places.values()) == 1
        assert targets == assign(reversed(members), tasks[::-1], stateful[::-1], standbys)


@pytest.mark.parametrize("count", [1, 5, 12, 13])
def test_members_that_join_one_by_one_take_an_even_share_and_nothing_else_moves(count):
    tasks, targets = tasks_of(count, count), {}
    for size in range(1, 8):
        before, names = targets, "abcdefg"[:size]

        targets = assign(members_of(names, before), tasks, [], 0)

        shares = [len(each.active) for each in targets.values()]
        assert max(shares) - min(shares) <= 1
        assert all(targets[name].active <= before[name].active for name in before)


def test_a_task_whose_member_has_gone_goes_to_its_standby():
    tasks = tasks_of(3)
    held = {
        "a": Tasks(frozenset(tasks[:1])),
        "b": Tasks(frozenset(tasks[1:2]), frozenset(tasks[2:])),
    }

    assert assign(members_of("ab", held), tasks, tasks, 1)["b"].active == set(tasks[1:])


def test_a_task_goes_to_the_member_with_the_most_of_its_state_on_disk():
    (task,) = tasks_of(1)
    members = [
        member._replace(task_offsets=TaskOffsets({task: offset}))
        for member, offset in zip(members_of("abc"), (10, 900, 50), strict=True)
    ]

    targets = assign(members, [task], [task], 1)

    assert (targets["b"].active, targets["c"].standby) == ({task}, {task})
