package wirebroker.junit;

import java.util.List;

/**
 * Whether chaos is on, and the last thousand things that it did. The seed and the interval are null
 * unless it is running continuously.
 */
public record ChaosStatus(boolean isOn, Long seed, Integer intervalMs, List<Event> events) {
  /** {@code fault} is an id, which the request log has too. */
  public record Event(long timeMs, String clientId, String description, long fault) {}
}
