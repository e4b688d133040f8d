package wirebroker.junit;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.TimeUnit;
import java.util.stream.Stream;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Nested;
import org.junit.jupiter.api.RepeatedTest;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.ExtensionContext;
import org.junit.jupiter.api.extension.RegisterExtension;
import org.junit.jupiter.api.extension.TestWatcher;
import org.junit.jupiter.api.parallel.Execution;
import org.junit.jupiter.api.parallel.ExecutionMode;
import org.junit.platform.engine.discovery.DiscoverySelectors;
import org.junit.platform.launcher.core.LauncherDiscoveryRequestBuilder;
import org.junit.platform.launcher.core.LauncherFactory;
import org.junit.platform.launcher.listeners.SummaryGeneratingListener;
import org.junit.platform.launcher.listeners.TestExecutionSummary;

/** Runs the static classes below through JUnit, and looks at when their clusters ran. */
class WirebrokerExtensionTest {
  private static final Set<ProcessHandle> seen = ConcurrentHashMap.newKeySet();

  static class InAStaticField {
    @RegisterExtension
    static final WirebrokerExtension kafka = WirebrokerExtension.builder().build();

    @Test
    void outer() {
      noteProcesses();
    }

    @Nested
    class Inner {
      @Test
      void inner() {
        noteProcesses();
      }
    }

    @AfterAll
    static void stillRunsAfterTheNestedClass() {
      assertEquals("[]", kafka.call("GET", "/faults").json().toString());
    }
  }

  static class InAnInstanceField {
    @RegisterExtension final WirebrokerExtension kafka = WirebrokerExtension.builder().build();

    @RepeatedTest(2)
    void each() {
      noteProcesses();
    }
  }

  static class KeptRunning {
    @RegisterExtension
    static final WirebrokerExtension kafka = WirebrokerExtension.builder().keepRunning().build();

    @Test
    void first() {
      noteProcesses();
    }
  }

  static class AlsoKeptRunning extends KeptRunning {}

  @Execution(ExecutionMode.CONCURRENT)
  static class InParallel {
    static final CountDownLatch refused = new CountDownLatch(1);

    @RegisterExtension
    static final WirebrokerExtension kafka = WirebrokerExtension.builder().build();

    @RegisterExtension
    static final TestWatcher watcher =
        new TestWatcher() {
          @Override
          public void testFailed(ExtensionContext context, Throwable cause) {
            refused.countDown();
          }
        };

    @RepeatedTest(2)
    void each() throws InterruptedException {
      assertTrue(refused.await(60, TimeUnit.SECONDS));
    }
  }

  @AfterEach
  void noProcessIsLeft() {
    seen.clear();
    assertEquals(List.of(), ProcessHandle.current().children().toList());
  }

  @Test
  void aStaticFieldHasOneClusterForItsClass() {
    assertBothPass(run(InAStaticField.class));
    assertEquals(1, seen.size());
  }

  @Test
  void anInstanceFieldHasOneForEachTest() {
    assertBothPass(run(InAnInstanceField.class));
    assertEquals(2, seen.size());
  }

  @Test
  void oneThatKeepsRunningServesSeveralClasses() {
    try {
      assertBothPass(run(KeptRunning.class, AlsoKeptRunning.class));
      assertEquals(List.of(true), seen.stream().map(ProcessHandle::isAlive).toList());
    } finally {
      KeptRunning.kafka.stop();
    }
  }

  @Test
  void aTestIsRefusedWhileAnotherUsesTheCluster() {
    TestExecutionSummary summary = run(InParallel.class);
    assertEquals(1, summary.getTestsSucceededCount());
    String message = summary.getFailures().get(0).getException().getMessage();
    assertTrue(message.contains("is still running"), message);
  }

  private static void noteProcesses() {
    ProcessHandle.current().children().forEach(seen::add);
  }

  private static void assertBothPass(TestExecutionSummary summary) {
    assertEquals(List.of(), summary.getFailures().stream().map(f -> f.getException()).toList());
    assertEquals(2, summary.getTestsSucceededCount());
  }

  private static TestExecutionSummary run(Class<?>... classes) {
    var request =
        LauncherDiscoveryRequestBuilder.request()
            .selectors(Stream.of(classes).map(DiscoverySelectors::selectClass).toList())
            .configurationParameters(
                Map.of(
                    "junit.jupiter.execution.parallel.enabled", "true",
                    "junit.jupiter.execution.parallel.config.strategy", "fixed",
                    "junit.jupiter.execution.parallel.config.fixed.parallelism", "4",
                    "junit.jupiter.execution.parallel.mode.classes.default", "same_thread"))
            .build();
    var listener = new SummaryGeneratingListener();
    LauncherFactory.create().execute(request, listener);
    return listener.getSummary();
  }
}
