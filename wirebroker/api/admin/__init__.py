"""The admin client's APIs: topics, configs, quotas, reassignments and the quorum."""
