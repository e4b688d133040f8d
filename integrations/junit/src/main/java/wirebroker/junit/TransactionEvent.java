package wirebroker.junit;

import java.util.List;

/**
 * The end of a transaction.
 *
 * @param outcome "committed", "aborted", "timed out" or "fenced"
 * @param fencedBy the client id of the producer that fenced it, or null
 * @param partitions the first 20
 */
public record TransactionEvent(
    String transactionalId,
    long timeMs,
    String outcome,
    String clientId,
    String fencedBy,
    long durationMs,
    List<Member.Partition> partitions) {}
