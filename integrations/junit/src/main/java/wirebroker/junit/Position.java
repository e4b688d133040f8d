package wirebroker.junit;

/** Where a record was stored. */
public record Position(String topic, int partition, long offset) {}
