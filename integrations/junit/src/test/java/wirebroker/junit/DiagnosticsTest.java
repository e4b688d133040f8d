package wirebroker.junit;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static wirebroker.junit.Failures.assertFails;

import com.google.gson.JsonParser;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.extension.RegisterExtension;

/** Findings, history, continuous chaos, and the triggers of a fault. */
@Timeout(60)
class DiagnosticsTest {
  private static final ProducerRecord<String, String> ORDER = new ProducerRecord<>("orders", "tea");

  @RegisterExtension
  static final WirebrokerExtension kafka =
      WirebrokerExtension.builder()
          .topic("orders", 1)
          .setting("group.initial.rebalance.delay.ms", 0)
          .build();

  @Test
  void aFaultTakesATriggerAndAnAction() {
    FaultSpec spec = FaultSpec.of("Fetch").action("rebalance").maxBytes(9).applied();
    kafka.faults().add(spec.after(2).rate(0.25).seed(Long.MAX_VALUE));

    var listed = kafka.call("GET", "/faults").json().getAsJsonArray().get(0).getAsJsonObject();
    String expected =
        "{action: rebalance, max_bytes: 9, applied: true, after: 2, rate: 0.25, seed: %d}";
    var fields = JsonParser.parseString(expected.formatted(Long.MAX_VALUE)).getAsJsonObject();
    fields.asMap().forEach((name, value) -> assertEquals("" + value, "" + listed.get(name)));
  }

  @Test
  void aFindingNamesItsClient() throws Exception {
    assertEquals(List.of(), kafka.findings());
    try (var producer = Clients.producer(kafka, Map.of("acks", "1"))) {
      producer.send(ORDER).get();
    }

    Finding finding = kafka.findings().get(0);
    assertEquals(List.of("acks-below-all", "shop"), List.of(finding.code(), finding.clientId()));
    assertTrue(finding.message().contains("acks=all"), finding.message());
  }

  @Test
  void aGroupsHistorySaysWhoAndWhatMoved() {
    try (var consumer = Clients.consumer(kafka, Map.of("group.id", "billing"))) {
      consumer.subscribe(List.of("orders"));
      while (consumer.assignment().isEmpty()) {
        consumer.poll(Duration.ofMillis(20));
      }
    }

    List<GroupEvent> events = kafka.groupHistory("billing");
    assertEquals(List.of("joined", "left"), events.stream().map(GroupEvent::reason).toList());
    assertEquals("shop", events.get(0).clientId());
    assertEquals(List.of(new GroupEvent.Move("orders", 0, null, "shop")), events.get(0).moved());
    assertEquals(List.of(), kafka.groupHistory("other"));
  }

  @Test
  void aTransactionsHistorySaysWhoFencedIt() throws Exception {
    try (var first = Clients.producer(kafka, Map.of("transactional.id", "t"));
        var second = Clients.producer(kafka, Map.of("transactional.id", "t", "client.id", "new"))) {
      first.initTransactions();
      first.beginTransaction();
      first.send(ORDER).get();
      second.initTransactions();
    }

    TransactionEvent event = kafka.transactionHistory("t").get(0);
    assertEquals(
        List.of("fenced", "shop", "new"),
        List.of(event.outcome(), event.clientId(), event.fencedBy()));
    assertEquals(List.of(new Member.Partition("orders", 0)), event.partitions());
    assertEquals(List.of(event), kafka.transactionHistory());
    assertEquals(List.of(), kafka.transactionHistory("other"));
  }

  @Test
  void chaosRunsUntilItIsStopped() throws Exception {
    assertFails("interval_ms", () -> kafka.startChaos(7, Duration.ofMillis(1)));
    kafka.startChaos(7, Duration.ofMillis(50));
    assertEquals(new ChaosStatus(true, 7L, 50, List.of()), kafka.chaosStatus());
    int sent = 0;
    try (var producer = Clients.producer(kafka, Map.of())) {
      for (; kafka.chaosStatus().events().isEmpty(); sent++) {
        producer.send(ORDER).get();
      }
    }

    ChaosStatus status = kafka.stopChaos();
    assertFalse(status.isOn());
    assertEquals("shop", status.events().get(0).clientId());
    assertEquals(sent, kafka.read("orders").size());
  }
}
