package wirebroker.junit;

import com.google.gson.JsonArray;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Queue;
import java.util.Set;
import org.junit.jupiter.api.extension.BeforeTestExecutionCallback;
import org.junit.jupiter.api.extension.Extension;
import org.junit.jupiter.api.extension.ExtensionConfigurationException;
import org.junit.jupiter.api.extension.ExtensionContext;
import org.junit.jupiter.api.extension.ExtensionContext.Namespace;
import org.junit.jupiter.api.extension.LifecycleMethodExecutionExceptionHandler;
import org.junit.jupiter.api.extension.TestExecutionExceptionHandler;
import org.junit.jupiter.api.extension.TestTemplateInvocationContext;
import org.junit.jupiter.api.extension.TestWatcher;
import org.opentest4j.TestAbortedException;

/** One run of a {@link ChaosTest}: the calm one, or one under a schedule. */
final class ChaosRun
    implements TestTemplateInvocationContext,
        BeforeTestExecutionCallback,
        TestExecutionExceptionHandler,
        LifecycleMethodExecutionExceptionHandler,
        TestWatcher {

  private static final Namespace NAMESPACE = Namespace.create(ChaosRun.class);

  // The faults go back to the broker as they came.
  private record Schedule(int seed, String kind, JsonArray faults) {}

  /** The calm run fills it in, since a cluster in an instance field stops with that run. */
  private record Plan(List<Integer> seeds, Queue<Schedule> schedules, Set<String> calmCodes) {}

  private final Plan plan;
  private final Schedule schedule; // Null in the calm run.
  private Cluster cluster;
  private boolean hasFailed;

  private ChaosRun(Plan plan, Schedule schedule) {
    this.plan = plan;
    this.schedule = schedule;
  }

  static ChaosRun calm(List<Integer> seeds) {
    return new ChaosRun(new Plan(seeds, new ArrayDeque<>(), new HashSet<>()), null);
  }

  static Optional<ChaosRun> current(ExtensionContext test) {
    return Optional.ofNullable(test.getStore(NAMESPACE).get(ChaosRun.class, ChaosRun.class));
  }

  ChaosRun makeCurrentIn(ExtensionContext template) {
    template.getStore(NAMESPACE).put(ChaosRun.class, this);
    return this;
  }

  /** Null if this is the last. */
  ChaosRun next() {
    boolean isLast = hasFailed || plan.schedules().isEmpty();
    return isLast ? null : new ChaosRun(plan, plan.schedules().remove());
  }

  void begin(Cluster justReset) {
    if (cluster != null) {
      throw new ExtensionConfigurationException(
          "@ChaosTest needs one WirebrokerExtension, and this test has several.");
    }
    cluster = justReset;
    var faults = schedule == null ? new JsonArray() : schedule.faults();
    cluster.call("POST", "/chaos/schedule", Map.of("faults", faults));
  }

  void end(Cluster used, ExtensionContext test) {
    if (used != cluster) {
      return;
    }
    cluster.stopChaos();
    if (schedule == null && test.getExecutionException().isEmpty()) {
      cluster.findings().forEach(finding -> plan.calmCodes().add(finding.code()));
      for (int seed : plan.seeds()) {
        Reply planned = cluster.call("GET", "/chaos/schedule", Map.of("seed", seed));
        plan.schedules().add(planned.as(Schedule.class));
      }
    }
  }

  @Override
  public String getDisplayName(int invocationIndex) {
    return schedule == null ? "calm" : "seed %d (%s)".formatted(schedule.seed(), schedule.kind());
  }

  @Override
  public List<Extension> getAdditionalExtensions() {
    return List.of(this);
  }

  @Override
  public void beforeTestExecution(ExtensionContext context) {
    if (cluster == null) {
      throw new ExtensionConfigurationException(
          "@ChaosTest needs a WirebrokerExtension, in a field with @RegisterExtension.");
    }
  }

  @Override
  public void testFailed(ExtensionContext context, Throwable cause) {
    hasFailed = true;
  }

  @Override
  public void handleTestExecutionException(ExtensionContext context, Throwable failure)
      throws Throwable {
    throw explained(failure);
  }

  @Override
  public void handleBeforeEachMethodExecutionException(ExtensionContext context, Throwable failure)
      throws Throwable {
    throw explained(failure);
  }

  @Override
  public void handleAfterEachMethodExecutionException(ExtensionContext context, Throwable failure)
      throws Throwable {
    throw explained(failure);
  }

  private Throwable explained(Throwable failure) {
    if (schedule == null || failure instanceof TestAbortedException) {
      return failure;
    }
    var lines = new ArrayList<String>();
    lines.add("It passed calmly, and failed under chaos " + getDisplayName(0) + ": " + failure);
    try {
      lines.addAll(whatHappened());
    } catch (RuntimeException unanswered) {
      lines.add("What happened is unknown: " + unanswered.getMessage());
    }
    lines.add("Replay it with -D%s=%d".formatted(ChaosRuns.SEED_PARAMETER, schedule.seed()));
    return new AssertionError(String.join("\n", lines), failure);
  }

  private List<String> whatHappened() {
    var lines = new ArrayList<>(List.of("What happened:"));
    List<ChaosStatus.Event> events = cluster.chaosStatus().events();
    for (ChaosStatus.Event event : events) {
      lines.add("    %s (client '%s').".formatted(event.description(), event.clientId()));
    }
    if (events.isEmpty()) {
      lines.add("    No fault hit a request, so the test may be flaky without any.");
    }
    for (Finding finding : cluster.findings()) {
      if (!plan.calmCodes().contains(finding.code())) {
        lines.add("Finding %s: %s".formatted(finding.code(), finding.message()));
      }
    }
    return lines;
  }
}
