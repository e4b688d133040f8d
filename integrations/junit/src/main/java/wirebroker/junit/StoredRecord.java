package wirebroker.junit;

import java.util.List;

/**
 * A record that was read. Its key and its value may be null. {@code decoded} and {@code decodedKey}
 * are null unless there is a schema registry and that part carries a schema id.
 */
public record StoredRecord(
    String topic,
    int partition,
    long offset,
    long timestamp,
    byte[] key,
    byte[] value,
    List<Header> headers,
    Decoded decoded,
    Decoded decodedKey) {

  /** Throws if the key is not UTF-8. */
  public String keyText() {
    return Utf8.decode(key);
  }

  /** Throws if the value is not UTF-8. */
  public String valueText() {
    return Utf8.decode(value);
  }
}
