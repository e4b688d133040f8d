package wirebroker.junit;

/** A fault that was added. Closing it removes it. */
public final class Fault implements AutoCloseable {
  private final Faults faults;
  private final long id;

  Fault(Faults faults, long id) {
    this.faults = faults;
    this.id = id;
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
