"""Faults that need more than one broker, each staged by hand at its worst moment.

A test is `async def test_x(scene)` under `@schedule()`. It stages the fault, asserts that the fault
came about, and asserts the outcome. Then `ledger.Ledger.audit` heals the cluster and checks that
nothing acknowledged is lost and that the replicas agree.

Brokers A, B and C hold the replicas. D begins as the controller, so that their faults spare it.
"""
