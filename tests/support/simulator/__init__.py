"""Whole brokers on a fake machine, where a seed decides everything and time costs nothing.

A test is a story, which `stage.simulate` runs on a cluster whose brokers are all up:

    async def story(cluster):
        client = cluster.client()
        await client.create_topic("t", [[1, 2, 3]], {"min.insync.replicas": 2})
        trap = cluster.network.hold(fetch.Request, source=2, target=1, replies=True)
        assert (await client.produce(1, "t", batch(b"a"), acks=1)).error_code == 0
        await trap.caught()
        await cluster.cut_power(1)
        await cluster.until(lambda: cluster.state("t").leader == 2)

    simulate(story, seed=0, brokers=3, settings={"replica.lag.time.max.ms": 5000})

It fails if a broker logs a bug or stops by itself, and then prints its seed and its journal.

The stage:
- `cluster.Cluster`: start, stop, crash, cut_power, paused, wipe, isolate, heal; and looks inside.
- `network.Network`, at `cluster.network`: cut, delay, reset, and `hold` for chosen messages. A
  party is a broker's id, a client's name, or `REGISTRY`. A broker's call to itself is not on it.
- `registry.FakeRegistry`, at `cluster.registry`: expire, stale views, outages, spoiled commits.
- `host.FakeHost`, at `cluster.hosts[id]`: the `FakeDisk`, wall-clock jumps, slow syncs.
- `client.Client`, from `cluster.client()`: sends exactly the request that a test builds.

Internal topics have one partition and, unless `settings` say more, one replica.

`run.run_seed` is the story that a seed tells: `plan` shapes it, `nemesis` brings faults upon
`producers` and `consumers`, `watcher` notes in the `history` all that is committed, and `checker`
gives the verdict. `planted` has the bugs that it must be able to catch.
"""
