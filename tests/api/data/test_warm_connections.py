"""A connection keeps what its requests resolved to, and must drop that when its inputs change."""

import gc
from types import SimpleNamespace

import pytest

from compat_tests.harness.waiting import assert_becomes
from tests.replica import directories as dirs
from tests.security.limits import set_quotas
from tests.security.logins import acl, grant
from tests.support.batches import batch, values_in
from tests.support.client import Client, fetch_request, produce_request
from wirebroker.protocol.errors import ErrorCode
from wirebroker.protocol.messages import delete_acls, metadata, produce, unregister_broker
from wirebroker.protocol.messages import incremental_alter_configs as configs
from wirebroker.security.acls import PermissionType
from wirebroker.security.resources import CLUSTER, AclOperation, Resource
from wirebroker.testing import Cluster

AUTHORIZER = {
    "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
    "allow.everyone.if.no.acl.found": "true",
}
DENIED = ErrorCode.TOPIC_AUTHORIZATION_FAILED


class Warm:
    """A producer and a consumer, each repeating one API on a connection of its own."""

    def __init__(self, address, admin, topic="t", partition=0):
        self.producer, self.consumer = Client(address), Client(address)
        self._topic, self._partition = topic, partition
        (described,) = admin.call(
            metadata.Request([metadata.MetadataRequestTopic(name=topic)])
        ).topics
        self.topic_id = described.topic_id
        self._session = self._epoch = self._offset = 0
        for _ in range(3):
            assert (self.write().error_code, self.read().error_code) == (0, 0)
        self._fetch(), self._fetch(names_partition=False)  # The partition is now idle.

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.producer.close()
        self.consumer.close()

    def produce(self, value=b"x"):
        request = produce_request(self._topic, batch(value), self._partition)
        request.topic_data[0].topic_id = self.topic_id
        return self.producer.call(request)

    def write(self, value=b"x"):
        return self.produce(value).responses[0].partition_responses[0]

    def read(self, *, names_partition=True):
        data = self._fetch(names_partition).responses[0].partitions[0]
        self._offset += len(values_in(data.records))
        return data

    def idle_error(self):
        return self.read(names_partition=False).error_code

    def _fetch(self, names_partition=True):
        request = fetch_request(self._topic, self._offset, self._partition)
        request.topics[0].topic_id = self.topic_id
        request.topics = request.topics if names_partition else []
        request.session_id, request.session_epoch = self._session, self._epoch
        response = self.consumer.call(request)
        self._session, self._epoch = response.session_id, self._epoch + 1
        return response


def address_of(cluster, node_id=1):
    host, _, port = cluster.bootstrap_servers.split(",")[node_id - 1].rpartition(":")
    return SimpleNamespace(host=host, port=int(port))


@pytest.fixture
def cluster():
    with Cluster(1, {"t": 1}, AUTHORIZER) as running:
        yield running


@pytest.fixture
def admin(cluster):
    with Client(address_of(cluster)) as client:
        yield client


@pytest.fixture
def warm(cluster, admin):
    with Warm(address_of(cluster), admin) as clients:
        yield clients


def test_a_revoked_acl_applies_to_the_next_request_and_so_does_its_return(warm, admin):
    denial = acl("ANONYMOUS", AclOperation.ALL, Resource.topic("t"), permission=PermissionType.DENY)
    grant(admin, denial)
    assert (warm.write().error_code, warm.idle_error()) == (DENIED, DENIED)
    admin.call(delete_acls.Request([delete_acls.DeleteAclsFilter(*denial)]))
    assert warm.write(b"allowed").base_offset == 3
    assert values_in(warm.read().records) == {3: b"allowed"}


def test_deleting_the_only_acl_that_allows_it_applies_to_the_next_request(cluster, admin):
    own, others = (acl(name, AclOperation.ALL, Resource.topic("t")) for name in ("ANONYMOUS", "x"))
    grant(admin, own, others)
    with Warm(address_of(cluster), admin) as warm:
        twice = delete_acls.Request([delete_acls.DeleteAclsFilter(*own)])
        deleted = [len(admin.call(twice).filter_results[0].matching_acls) for _ in range(2)]
        assert deleted == [1, 0]
        assert (warm.write().error_code, warm.idle_error()) == (DENIED, DENIED)


def test_a_consumers_quota_applies_when_it_is_changed_and_removed(warm, admin):
    set_quotas(admin, {"client-id": "tests"}, consumer_byte_rate=10**9)
    warm.write(bytes(100_000))
    assert warm.read().records
    warm.write(bytes(101_000))
    set_quotas(admin, {"client-id": "tests"}, consumer_byte_rate=10_000)
    assert warm._fetch().throttle_time_ms > 0
    set_quotas(admin, {"client-id": "tests"}, consumer_byte_rate=None)
    assert warm.read().records


def test_a_quota_applies_when_it_is_set_changed_and_removed(warm, admin):
    set_quotas(admin, {"client-id": "another"}, producer_byte_rate=1)
    assert warm.produce(bytes(100_000)).throttle_time_ms == 0
    set_quotas(admin, {"client-id": "tests"}, producer_byte_rate=10**9)
    assert warm.produce(bytes(100_000)).throttle_time_ms == 0
    set_quotas(admin, {"client-id": "tests"}, producer_byte_rate=10_000)
    assert warm.produce(bytes(101_000)).throttle_time_ms > 0
    set_quotas(admin, {"client-id": "tests"}, producer_byte_rate=None)
    assert warm.produce(bytes(100_000)).throttle_time_ms == 0


def test_a_brokers_client_id_is_no_longer_exempt_from_quotas_once_the_broker_is_alone():
    with Cluster(2) as cluster, Client(address_of(cluster)) as admin:
        cluster.stop_broker(2)
        request = produce_request(admin.create_topic(), batch(bytes(301_000)))
        set_quotas(admin, {"client-id": None}, producer_byte_rate=10_000)
        with Client(address_of(cluster)) as peer:
            peer._client_id = f"broker-9@{admin.call(metadata.Request([])).cluster_id}"
            assert peer.call(request, 12).throttle_time_ms == 0
            assert admin.call(unregister_broker.Request(2)).error_code == 0
            assert peer.call(request, 12).throttle_time_ms > 0


def test_a_client_that_only_claims_to_be_a_follower_does_not_take_a_consumers_session():
    one_slot = {**AUTHORIZER, "max.incremental.fetch.session.cache.slots": 1}
    with Cluster(1, {"t": 1}, one_slot) as cluster, Client(address_of(cluster)) as other:
        grant(other, acl("ANONYMOUS", AclOperation.ALTER, CLUSTER))
        with Warm(address_of(cluster), other) as warm:
            assert (
                other.call(fetch_request("t", 0, replica_id=7, session_epoch=0), 12).session_id == 0
            )
            assert warm.write().error_code == warm.idle_error() == 0


def test_another_client_id_on_the_same_connection_gets_its_own_quota(cluster, warm, admin):
    set_quotas(admin, {"client-id": "tesTs"}, producer_byte_rate=10_000)
    assert warm.produce(bytes(101_000)).throttle_time_ms == 0
    warm.producer._client_id = "tesTs"
    assert warm.produce(bytes(101_000)).throttle_time_ms > 0
    assert cluster.requests[-1].client_id == "tesTs"


def test_a_changed_config_applies_to_the_next_batch(warm, admin):
    limit = [configs.AlterableConfig("max.message.bytes", 0, "100")]
    admin.call(configs.Request([configs.AlterConfigsResource(2, "t", limit)]))
    assert warm.write(bytes(200)).error_code == ErrorCode.MESSAGE_TOO_LARGE


def test_a_recreated_topic_is_not_reached_by_its_old_id_but_is_by_its_name(cluster, warm, admin):
    with Client(address_of(cluster)) as by_name:
        assert by_name.produce("t", batch(b"old")).base_offset == 3
        cluster.delete_topic("t")
        cluster.create_topic("t")
        assert warm.write().error_code == ErrorCode.UNKNOWN_TOPIC_ID
        assert warm.idle_error() == ErrorCode.INCONSISTENT_TOPIC_ID
        assert by_name.produce("t", batch(b"new")).base_offset == 0
    assert [record.value for record in cluster.read("t")] == [b"new"]


def test_a_former_leader_refuses_writes_until_it_leads_again():
    with Cluster(3, {"t": 1}) as cluster:
        first = cluster.leader("t")
        address = address_of(cluster, first)
        with Client(address) as admin, Warm(address, admin) as warm:
            second = cluster.move_leader("t")
            refused = warm.write()
            assert refused.error_code == ErrorCode.NOT_LEADER_OR_FOLLOWER
            assert refused.current_leader.leader_id == second
            cluster.move_leader("t", to=first)
            assert warm.write().base_offset == 3


@pytest.mark.slow
def test_a_partition_follows_its_log_to_another_directory_and_goes_offline_with_it(
    start_broker, tmp_path
):
    paths, overrides = dirs.three_directories(tmp_path)
    broker = start_broker(overrides)
    with Client(broker) as admin, Warm(broker, admin, admin.create_topic("t")) as warm:
        dirs.move(admin, "t", paths[1])
        assert warm.write(b"moved").base_offset == 3
        assert values_in(warm.read().records) == {3: b"moved"}
        paths[1].rename(paths[1].with_name("away"))
        assert_becomes(lambda: dirs.leaders(admin, "t"), [-1])
        assert warm.write().error_code == warm.idle_error() == ErrorCode.KAFKA_STORAGE_ERROR


def test_an_idle_connection_does_not_keep_its_last_delayed_request():
    def requests_alive():
        gc.collect()
        return sum(type(each) is produce.Request for each in gc.get_objects())

    with (
        Cluster(3, {"t": 1}) as cluster,
        Client(address_of(cluster, cluster.leader("t"))) as client,
    ):
        before = requests_alive()
        assert client.produce("t", batch(bytes(100_000))).error_code == 0
        assert_becomes(lambda: requests_alive() <= before, True)
