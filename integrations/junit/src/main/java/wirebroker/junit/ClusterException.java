package wirebroker.junit;

/** A refusal by the broker, or a wait that timed out. */
public final class ClusterException extends RuntimeException {
  private static final long serialVersionUID = 1;

  private final String error;
  private final int status;

  ClusterException(String error, String message, int status) {
    super(error + ": " + message);
    this.error = error;
    this.status = status;
  }

  /** Kafka's name for it where there is one, such as TOPIC_ALREADY_EXISTS. */
  public String error() {
    return error;
  }

  /** The HTTP status. */
  public int status() {
    return status;
  }
}
