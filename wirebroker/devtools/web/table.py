"""Every operation of the JSON API. The routes and the OpenAPI description both come from here."""

from wirebroker.devtools.web.api import cluster, faults, groups, records, topics, traffic
from wirebroker.devtools.web.operations import Operation

OPERATIONS = (
    Operation("GET", "/api/cluster", cluster.describe_cluster),
    Operation("POST", "/api/cluster/restart", cluster.restart),
    Operation("POST", "/api/cluster/reset", cluster.reset),
    Operation("POST", "/api/cluster/advance-clock", cluster.advance_clock),
    Operation("POST", "/api/brokers/{broker}/stop", cluster.stop_broker),
    Operation("POST", "/api/brokers/{broker}/start", cluster.start_broker),
    Operation("POST", "/api/brokers/{broker}/cut-off", cluster.cut_off),
    Operation("POST", "/api/brokers/{broker}/reconnect", cluster.reconnect),
    Operation("GET", "/api/topics", topics.list_topics),
    Operation("POST", "/api/topics", topics.create_topic),
    Operation("GET", "/api/topics/{topic}", topics.describe_topic),
    Operation("DELETE", "/api/topics/{topic}", topics.delete_topic),
    Operation("GET", "/api/topics/{topic}/config", topics.topic_config),
    Operation("POST", "/api/topics/{topic}/roll", topics.roll),
    Operation("POST", "/api/topics/{topic}/compact", topics.compact),
    Operation("POST", "/api/topics/{topic}/partitions/{partition}/move-leader", topics.move_leader),
    Operation("GET", "/api/topics/{topic}/records", records.read),
    Operation("POST", "/api/topics/{topic}/records", records.produce),
    Operation("POST", "/api/topics/{topic}/search", records.search, is_query=True),
    # A group's id is any text, ".." too, so it is never part of a path.
    Operation("GET", "/api/groups", groups.list_groups),
    Operation("DELETE", "/api/groups", groups.delete_group),
    Operation("POST", "/api/groups/wait", groups.wait_for_group, is_query=True),
    Operation("POST", "/api/groups/rebalance", groups.rebalance),
    Operation("GET", "/api/transactions", records.open_transactions),
    Operation("GET", "/api/faults", faults.list_faults),
    Operation("POST", "/api/faults", faults.add_fault),
    Operation("DELETE", "/api/faults", faults.clear_faults),
    Operation("GET", "/api/faults/{id}", faults.get_fault),
    Operation("DELETE", "/api/faults/{id}", faults.remove_fault),
    Operation("GET", "/api/fault-choices", faults.fault_choices),
    Operation("GET", "/api/requests", traffic.recent_requests),
    Operation("GET", "/api/traffic", traffic.recent_rates),
)
