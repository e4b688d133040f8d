"""DescribeLogDirs and AlterReplicaLogDirs, on brokers with one directory."""

from tests.differential.actors import logs, topics
from tests.differential.translation import LOG_DIR
from tests.differential.workloads import story
from wirebroker.protocol.messages import alter_replica_log_dirs as alter
from wirebroker.protocol.messages import describe_log_dirs as describe

_NOT_IN_LOG_DIRS = ("", "data", "/nowhere", f"{LOG_DIR}/", f"{LOG_DIR}/.", f"{LOG_DIR}/below")


def _describing(places):
    gathered = topics.by_topic(places)
    return describe.Request([describe.DescribableLogDirTopic(t.name, n) for t, n in gathered])


def _moving(*moves):
    """Each move is a path and its places."""
    return alter.Request(
        [
            alter.AlterReplicaLogDir(
                path, [alter.AlterReplicaLogDirTopic(t.name, n) for t, n in topics.by_topic(places)]
            )
            for path, places in moves
        ]
    )


@story
def every_version(duel):
    topic, empty, missing = topics.create(duel, 2), topics.create(duel), topics.missing(duel)
    logs.fill(duel, topic)
    duel.ask(logs.looking_up([(empty, 0, logs.LATEST)]))
    strays = [(missing, 0), (topic, 2), (topic, -1), (missing._replace(name="a/b"), 0)]
    for version in describe.Request.VERSIONS:
        duel.ask(describe.Request(None), version)
        duel.ask(describe.Request([]), version)
        duel.ask(describe.Request([describe.DescribableLogDirTopic(topic.name, [])]), version)
        duel.ask(_describing([(topic, 1), (topic, 1), (empty, 0), *strays]), version)
    for version in alter.Request.VERSIONS:
        duel.ask(_moving(), version)
        duel.ask(_moving((LOG_DIR, [(topic, 0), (empty, 0)])), version)
        duel.ask(_moving((LOG_DIR, strays)), version)
        for path in _NOT_IN_LOG_DIRS:
            duel.ask(_moving((path, [(topic, 0), (missing, 0)])), version)
        duel.ask(_moving(("/nowhere", [(topic, 0), (topic, 1)]), (LOG_DIR, [(topic, 0)])), version)


@story
def sizes_as_logs_change(duel):
    made = [topics.create(duel, duel.random.randint(1, 3)) for _ in range(3)]
    for topic in made:
        logs.fill(duel, topic, batches=duel.random.randint(1, 4))
    for _ in range(8):
        logs.write(duel, duel.pick(*made), logs.random_batch(duel))
        duel.ask(_moving((duel.mostly(LOG_DIR, *_NOT_IN_LOG_DIRS), topics.places(duel, made))))
        duel.ask(_describing(topics.places(duel, made, most=5)))
    duel.ask(logs.trimming([(made[0], 0, 1)]))
    duel.ask(describe.Request(None))
