package wirebroker.junit;

import java.util.HashMap;
import java.util.Map;

/** The schemas under which JSON is produced. It is immutable: each method returns a copy. */
public final class Encoding {
  final Map<String, Object> fields;

  private Encoding(Map<String, Object> fields) {
    this.fields = Map.copyOf(fields);
  }

  /** Values are encoded under this subject's latest schema. */
  public static Encoding of(String subject) {
    return new Encoding(Map.of("subject", subject));
  }

  /** Only keys are encoded, under this subject's latest schema. */
  public static Encoding ofKeys(String subject) {
    return new Encoding(Map.of("key_subject", subject));
  }

  /** Keys are encoded too, under this subject's latest schema. */
  public Encoding keySubject(String subject) {
    return with("key_subject", subject);
  }

  /** Of the values' subject, in place of the latest. */
  public Encoding version(int version) {
    return with("version", version);
  }

  /** One of the messages in the values' Protobuf schema, in place of the first. */
  public Encoding message(String name) {
    return with("message", name);
  }

  private Encoding with(String name, Object value) {
    var changed = new HashMap<>(fields);
    changed.put(name, value);
    return new Encoding(changed);
  }
}
