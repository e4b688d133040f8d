package wirebroker.junit;

import java.util.List;

/** A fault that was added. Closing it removes it. */
public final class Fault implements AutoCloseable {
  private final Faults faults;
  private final long id;
  private final List<String> warnings;

  Fault(Faults faults, long id, List<String> warnings) {
    this.faults = faults;
    this.id = id;
    this.warnings = warnings;
  }

  /** Why it may never match, as of when it was added. */
  public List<String> warnings() {
    return warnings;
  }

  /** How many requests it has matched. It keeps the count once it is removed. */
  public long hits() {
    return faults.hits(id);
  }

  public void remove() {
    faults.remove(id);
  }

  @Override
  public void close() {
    remove();
  }
}
