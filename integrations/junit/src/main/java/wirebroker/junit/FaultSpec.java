package wirebroker.junit;

import java.time.Duration;
import java.util.HashMap;
import java.util.Map;

/** What a fault does, and to which requests. It is immutable: each method returns a copy. */
public final class FaultSpec {
  final Map<String, Object> fields;

  private FaultSpec(Map<String, Object> fields) {
    this.fields = Map.copyOf(fields);
  }

  /** For requests of an API such as "Produce", of any of Kafka's with "*", or "SchemaRegistry". */
  public static FaultSpec of(String api) {
    return new FaultSpec(Map.of("api", api));
  }

  /** The reply has this error, such as NOT_COORDINATOR. By default the request is not applied. */
  public FaultSpec error(String name) {
    return with("error", name);
  }

  /** The request waits first, and so do those behind it on its connection. */
  public FaultSpec delay(Duration delay) {
    return with("delay_ms", delay.toMillis());
  }

  /** The request is not applied, and the connection closes. */
  public FaultSpec dropRequest() {
    return with("drop", "request");
  }

  /** The request is applied, and the connection closes with no reply. */
  public FaultSpec dropResponse() {
    return with("drop", "response");
  }

  /** "move-leader", "move-coordinator", "rolling-restart", "rebalance" or "evict-member". */
  public FaultSpec action(String name) {
    return with("action", name);
  }

  /** For "Fetch": the reply is cut to this size, or to one batch. */
  public FaultSpec maxBytes(int count) {
    return with("max_bytes", count);
  }

  /** The request takes effect before the error, the delay or the action. */
  public FaultSpec applied() {
    return with("applied", true);
  }

  /** It lets this many matching requests through first. */
  public FaultSpec after(int count) {
    return with("after", count);
  }

  /** It hits this share of the matching requests: above 0, and up to 1. */
  public FaultSpec rate(double share) {
    return with("rate", share);
  }

  /** Decides which requests the rate picks. */
  public FaultSpec seed(long seed) {
    return with("seed", seed);
  }

  /** It applies to this many requests; otherwise to all, until it is removed. */
  public FaultSpec times(int count) {
    return with("times", count);
  }

  public FaultSpec topic(String name) {
    return with("topic", name);
  }

  public FaultSpec partition(int index) {
    return with("partition", index);
  }

  public FaultSpec group(String id) {
    return with("group", id);
  }

  public FaultSpec clientId(String id) {
    return with("client_id", id);
  }

  public FaultSpec broker(int id) {
    return with("broker", id);
  }

  /** For "SchemaRegistry": the reply has this HTTP status, and the request is not applied. */
  public FaultSpec status(int code) {
    return with("status", code);
  }

  /** For "SchemaRegistry": only requests with this HTTP method. */
  public FaultSpec method(String name) {
    return with("method", name);
  }

  /** For "SchemaRegistry": only requests whose path matches. In the pattern, * is any text. */
  public FaultSpec path(String pattern) {
    return with("path", pattern);
  }

  private FaultSpec with(String name, Object value) {
    var changed = new HashMap<>(fields);
    changed.put(name, value);
    return new FaultSpec(changed);
  }
}
