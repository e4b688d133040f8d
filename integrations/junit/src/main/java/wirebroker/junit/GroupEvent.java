package wirebroker.junit;

import java.util.List;

/**
 * One cause of a rebalance. Those of one rebalance share its members and moves.
 *
 * @param generation the generation or group epoch that it led to
 * @param clientId null if no member caused it
 * @param detail such as the client's own reason, or null
 * @param durationMs until the group was stable; null, as is {@code members}, while it is not
 * @param moved the first 50
 */
public record GroupEvent(
    String group,
    String kind,
    int generation,
    long timeMs,
    String reason,
    String clientId,
    String memberId,
    String detail,
    Long durationMs,
    Integer members,
    List<Move> moved,
    int movedCount) {

  /** A client id is null where no member had the partition. */
  public record Move(String topic, int partition, String fromClientId, String toClientId) {}
}
