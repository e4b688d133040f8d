package wirebroker.junit;

import java.util.List;

/** A member of a group. */
public record Member(String id, String clientId, String host, List<Partition> assignment) {
  public record Partition(String topic, int partition) {}
}
