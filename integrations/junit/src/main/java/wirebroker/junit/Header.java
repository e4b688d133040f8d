package wirebroker.junit;

/** A record's header. Its value may be null. */
public record Header(String name, byte[] value) {
  /** Throws if the value is not UTF-8. */
  public String valueText() {
    return Utf8.decode(value);
  }
}
