package wirebroker.junit;

import java.nio.file.Path;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.Objects;
import java.util.concurrent.atomic.AtomicReference;
import org.junit.jupiter.api.extension.AfterAllCallback;
import org.junit.jupiter.api.extension.AfterEachCallback;
import org.junit.jupiter.api.extension.BeforeAllCallback;
import org.junit.jupiter.api.extension.BeforeEachCallback;
import org.junit.jupiter.api.extension.ExtensionConfigurationException;
import org.junit.jupiter.api.extension.ExtensionContext;
import org.junit.jupiter.api.extension.ExtensionContext.Namespace;

/**
 * A cluster that is reset before each test. In a static field it runs for the whole class, and in
 * an instance field for one test.
 *
 * <pre>{@code
 * @RegisterExtension
 * static final WirebrokerExtension kafka = WirebrokerExtension.builder().topic("orders", 3).build();
 * }</pre>
 */
public final class WirebrokerExtension extends Cluster
    implements BeforeAllCallback, BeforeEachCallback, AfterEachCallback, AfterAllCallback {

  private static final Namespace NAMESPACE = Namespace.create(WirebrokerExtension.class);

  private final boolean keepsRunning;
  private final AtomicReference<ExtensionContext> runningTest = new AtomicReference<>();

  private WirebrokerExtension(Options options, boolean keepsRunning) {
    super(options);
    this.keepsRunning = keepsRunning;
  }

  public static Builder builder() {
    return new Builder();
  }

  @Override
  public void beforeAll(ExtensionContext context) {
    enter(context);
  }

  @Override
  public void beforeEach(ExtensionContext context) {
    ExtensionContext other = runningTest.compareAndExchange(null, context);
    if (other != null) {
      throw new ExtensionConfigurationException(
          "A reset would delete the records of %s, which is still running: use @ResourceLock, or an instance field."
              .formatted(other.getDisplayName()));
    }
    enter(context);
    reset();
    ChaosRun.current(context).ifPresent(run -> run.begin(this));
  }

  @Override
  public void afterEach(ExtensionContext context) {
    try {
      ChaosRun.current(context).ifPresent(run -> run.end(this, context));
    } finally {
      runningTest.compareAndSet(context, null);
      leave(context);
    }
  }

  @Override
  public void afterAll(ExtensionContext context) {
    leave(context);
  }

  // A store's get() sees the enclosing contexts and its remove() does not, so the outermost
  // context is the one that stops the cluster.
  private void enter(ExtensionContext context) {
    if (context.getStore(NAMESPACE).get(this) == null) {
      context.getStore(NAMESPACE).put(this, true);
      start();
    }
  }

  private void leave(ExtensionContext context) {
    if (context.getStore(NAMESPACE).remove(this) != null && !keepsRunning) {
      stop();
    }
  }

  /** The cluster's options. */
  public static final class Builder {
    private final Map<String, Integer> topics = new LinkedHashMap<>();
    private final Map<String, String> settings = new LinkedHashMap<>();
    private Path command;
    private int brokers = 1;
    private Path seed;
    private Path snapshot;
    private boolean hasSchemaRegistry;
    private boolean keepsRunning;

    private Builder() {}

    /** The {@code wirebroker} program. By default it is WIREBROKER_COMMAND, or found on PATH. */
    public Builder command(Path program) {
      command = Objects.requireNonNull(program);
      return this;
    }

    /** 1 to 16, numbered from 1. Topics get up to three replicas. */
    public Builder brokers(int count) {
      brokers = count;
      return this;
    }

    /** A topic that exists again after each reset. */
    public Builder topic(String name, int partitions) {
      if (!name.matches("[\\w.-]+")) {
        throw new IllegalArgumentException(
            "Topic '%s' may have only ASCII letters, digits, '.', '_' and '-'.".formatted(name));
      }
      if (partitions < 1) {
        throw new IllegalArgumentException("Topic '" + name + "' needs at least one partition.");
      }
      topics.put(name, partitions);
      return this;
    }

    /** A broker setting, under Kafka's name. An unknown one fails the start. */
    public Builder setting(String name, String value) {
      settings.put(name, Objects.requireNonNull(value, name));
      return this;
    }

    public Builder setting(String name, long value) {
      return setting(name, Long.toString(value));
    }

    public Builder setting(String name, boolean value) {
      return setting(name, Boolean.toString(value));
    }

    /** A seed file, applied again at each reset. */
    public Builder seed(Path file) {
      seed = Objects.requireNonNull(file);
      return this;
    }

    /** A snapshot file, loaded before the seed. */
    public Builder snapshot(Path file) {
      snapshot = Objects.requireNonNull(file);
      return this;
    }

    /** Also runs a schema registry, which is reset with the cluster. */
    public Builder schemaRegistry() {
      hasSchemaRegistry = true;
      return this;
    }

    /** Runs until the JVM ends, as does a Spring context that holds its address. */
    public Builder keepRunning() {
      keepsRunning = true;
      return this;
    }

    public WirebrokerExtension build() {
      var options =
          new Options(
              command,
              brokers,
              Map.copyOf(topics),
              Map.copyOf(settings),
              seed,
              snapshot,
              hasSchemaRegistry);
      return new WirebrokerExtension(options, keepsRunning);
    }
  }
}
