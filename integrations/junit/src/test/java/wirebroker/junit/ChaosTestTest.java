package wirebroker.junit;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static org.junit.jupiter.api.Assertions.fail;

import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.TestInfo;
import org.junit.jupiter.api.extension.RegisterExtension;
import org.junit.platform.engine.discovery.DiscoverySelectors;
import org.junit.platform.launcher.core.LauncherDiscoveryRequestBuilder;
import org.junit.platform.launcher.core.LauncherFactory;
import org.junit.platform.launcher.listeners.SummaryGeneratingListener;

/** Runs the methods of the static classes below through JUnit, with Kafka's own producer. */
class ChaosTestTest {
  private static final List<String> runs = new ArrayList<>();

  static class Orders {
    @RegisterExtension
    static final WirebrokerExtension kafka =
        WirebrokerExtension.builder().topic("orders", 1).keepRunning().build();

    @BeforeEach
    void noteTheRun(TestInfo run) {
      runs.add(run.getDisplayName());
    }

    @ChaosTest(3)
    void idempotent() throws Exception {
      placeAnOrder(true);
    }

    @ChaosTest
    void notIdempotent() throws Exception {
      placeAnOrder(false);
    }

    @ChaosTest
    void broken() {
      fail("Broken");
    }

    @ChaosTest
    void withoutAClient() {
      kafka.produce("orders", null, "tea");
    }

    @ChaosTest(0)
    void withoutSchedules() {}

    private static void placeAnOrder(boolean isIdempotent) throws Exception {
      try (var producer = Clients.producer(kafka, Map.of("enable.idempotence", isIdempotent))) {
        producer.send(new ProducerRecord<>("orders", "tea")).get();
      }
      assertEquals(1, kafka.read("orders").size());
    }
  }

  static class WithoutACluster {
    @ChaosTest
    void test() {}
  }

  @AfterAll
  static void stopTheCluster() {
    Orders.kafka.stop();
  }

  @Test
  void anIdempotentProducerPassesEverySchedule() {
    assertEquals(List.of(), failures(Orders.class, "idempotent", ""));
    assertEquals(
        List.of(
            "calm",
            "seed 1 (lost reply)",
            "seed 2 (retriable error)",
            "seed 3 (error after the append)"),
        runs);
    assertEquals(false, Orders.kafka.chaosStatus().isOn());
  }

  @Test
  void aProducerWithoutIdempotenceIsCaughtAndNoRunFollows() {
    assertOneFailure(
        failures(Orders.class, "notIdempotent", ""),
        "failed under chaos seed 1 (lost reply)",
        "expected: <1> but was: <2>",
        "Produce request 1 was applied, and its reply was lost (client 'shop').",
        "Finding stored-twice: ",
        "Replay it with -Dwirebroker.chaos.seed=1");
    assertEquals(List.of("calm", "seed 1 (lost reply)"), runs);
  }

  @Test
  void aSeedIsReplayedAlone() {
    assertOneFailure(failures(Orders.class, "notIdempotent", " 3"), "got REQUEST_TIMED_OUT");
    assertEquals(List.of("calm", "seed 3 (error after the append)"), runs);
  }

  @Test
  void aCalmFailureIsLeftAsItIs() {
    assertEquals(List.of("Broken"), failures(Orders.class, "broken", ""));
    assertEquals(List.of("calm"), runs);
  }

  @Test
  void aTestThatChaosCannotReachIsRefused() {
    assertOneFailure(failures(Orders.class, "withoutAClient", ""), "client produced, fetched");
    assertOneFailure(failures(Orders.class, "withoutSchedules", ""), "1 to 1000 schedules, not 0");
    assertOneFailure(failures(Orders.class, "idempotent", "x"), "chaos.seed is a whole number");
    assertOneFailure(failures(WithoutACluster.class, "test", ""), "needs a WirebrokerExtension");
  }

  private static void assertOneFailure(List<String> messages, String... parts) {
    assertEquals(1, messages.size(), messages.toString());
    for (String part : parts) {
      assertTrue(messages.get(0).contains(part), messages.get(0));
    }
  }

  /** With parallel execution on, which must not reach the runs of one test. */
  private static List<String> failures(Class<?> tests, String method, String seed) {
    runs.clear();
    var request =
        LauncherDiscoveryRequestBuilder.request()
            .selectors(DiscoverySelectors.selectMethod(tests, method))
            .configurationParameter("junit.jupiter.execution.parallel.enabled", "true")
            .configurationParameter("junit.jupiter.execution.parallel.mode.default", "concurrent")
            .configurationParameter(ChaosRuns.SEED_PARAMETER, seed)
            .build();
    var listener = new SummaryGeneratingListener();
    LauncherFactory.create().execute(request, listener);
    var failures = listener.getSummary().getFailures();
    return failures.stream().map(each -> each.getException().getMessage()).toList();
  }
}
