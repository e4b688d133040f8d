package wirebroker.junit;

import java.util.ArrayList;
import java.util.List;

/** A record to produce. Text goes as UTF-8. Each method changes this record, and returns it. */
public final class NewRecord {
  // These are the HTTP API's fields.
  private final byte[] value;
  private final List<Header> headers = new ArrayList<>();
  private byte[] key;
  private Integer partition;
  private Long timestamp;

  private NewRecord(byte[] value) {
    this.value = value;
  }

  public static NewRecord of(byte[] value) {
    return new NewRecord(value);
  }

  public static NewRecord of(String value) {
    return of(Utf8.encode(value));
  }

  /** A record whose value is null. */
  public static NewRecord tombstone() {
    return new NewRecord(null);
  }

  public NewRecord key(byte[] key) {
    this.key = key;
    return this;
  }

  public NewRecord key(String key) {
    return key(Utf8.encode(key));
  }

  public NewRecord header(String name, byte[] value) {
    headers.add(new Header(name, value));
    return this;
  }

  public NewRecord header(String name, String value) {
    return header(name, Utf8.encode(value));
  }

  /** Otherwise the key picks it, as in Kafka's producer. */
  public NewRecord partition(int partition) {
    this.partition = partition;
    return this;
  }

  /** In milliseconds since 1970. */
  public NewRecord timestamp(long timestamp) {
    this.timestamp = timestamp;
    return this;
  }
}
