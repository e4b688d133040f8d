"""An operation is declared once, and `Cluster`, HTTP and the manual follow from that."""

import inspect
from unittest.mock import create_autospec

import pytest

from tools import document_operations
from wirebroker.devtools.control.operations import OPERATIONS
from wirebroker.testing import Cluster

# `Cluster` offers the first two through properties, and faults through `cluster.faults`.
HTTP_ONLY = {
    *("describe_cluster", "recent_requests", "recent_rates"),
    *("add_fault", "get_fault", "remove_fault", "clear_faults", "list_faults", "fault_choices"),
    *("list_topics", "describe_topic", "topic_config", "search"),
    *("list_groups", "delete_group", "open_transactions"),
    *("group_progress", "download_snapshot"),
    *("list_subjects", "get_schema", "diff_schemas", "check_schema"),
    *("start_schedule", "plan_schedule"),
}


def test_each_operation_is_a_method_of_cluster_unless_it_is_listed_here():
    names = {each.run.__name__ for each in OPERATIONS}
    assert {name for name in names if not hasattr(Cluster, name)} == HTTP_ONLY


def test_the_manual_has_the_current_table():
    page = document_operations.PAGE.read_text()
    assert page == document_operations.refreshed(page), "run python -m tools.document_operations"


def test_a_method_has_its_operations_parameters_and_docstring():
    signature = "(self, broker: int, *, hand_over: bool = True) -> None"
    assert str(inspect.signature(Cluster.stop_broker)) == signature
    assert Cluster.stop_broker.__doc__.startswith("Stop a broker.")
    assert not inspect.iscoroutinefunction(Cluster.stop_broker)
    with pytest.raises(TypeError):
        create_autospec(Cluster, instance=True).stop_broker(1, False)


@pytest.mark.parametrize("subprocess", [False, True])
def test_a_wrong_argument_is_a_type_error_and_the_cluster_goes_on(subprocess):
    with Cluster(topics={"t": 1}, subprocess=subprocess) as cluster:
        with pytest.raises(TypeError, match="nonsense"):
            cluster.roll("t", nonsense=1)
        with pytest.raises(TypeError, match="delay"):
            cluster.faults.add("Fetch", delay=1)
        assert cluster.leader(topic="t") == 1
