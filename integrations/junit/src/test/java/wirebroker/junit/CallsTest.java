package wirebroker.junit;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static wirebroker.junit.Failures.assertFails;

import com.google.gson.JsonParser;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.stream.Stream;
import org.junit.jupiter.api.RepeatedTest;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.RegisterExtension;

class CallsTest {
  @RegisterExtension
  static final WirebrokerExtension kafka =
      WirebrokerExtension.builder().brokers(2).topic("orders", 2).build();

  record Broker(String state) {}

  record Description(List<Broker> brokers) {}

  record Partition(List<Integer> replicas) {}

  record Topic(String name, boolean isInternal, List<Partition> partitions) {}

  @RepeatedTest(2)
  void eachTestBeginsWithTheFirstTopicsAlone() {
    List<Topic> topics =
        Stream.of(kafka.call("GET", "/topics").as(Topic[].class))
            .filter(topic -> !topic.isInternal())
            .toList();
    assertEquals(List.of("orders"), topics.stream().map(Topic::name).toList());
    assertEquals(
        List.of(2, 2), topics.get(0).partitions().stream().map(p -> p.replicas().size()).toList());
    assertEquals(List.of(), kafka.read("orders"));
    assertEquals("[]", kafka.call("GET", "/faults").json().toString());
    assertEquals(List.of("running", "running"), states());

    kafka.produce("orders", null, "a");
    kafka.createTopic("other", 1);
    kafka.faults().add(FaultSpec.of("*").dropRequest());
    kafka.stopBroker(2);
  }

  @Test
  void aBrokerStopsAndStarts() {
    kafka.stopBroker(2);
    assertEquals(List.of("running", "stopped"), states());
    kafka.startBroker(2);
    assertEquals(List.of("running", "running"), states());
  }

  @Test
  void bytesTextAndNullComeBackAsTheyWereGiven() {
    byte[] bytes = {0, -1, -128, 10};
    String text = "\uFEFFé😀\0\"\\";
    kafka.produce(
        "orders",
        List.of(
            NewRecord.of(bytes).key(bytes).header("h", bytes).partition(1),
            NewRecord.of(text).key("").header("h", text).partition(1),
            NewRecord.tombstone().header("h", (String) null).partition(1)));

    List<StoredRecord> found = kafka.read("orders", 3);

    assertArrayEquals(bytes, found.get(0).key());
    assertArrayEquals(bytes, found.get(0).value());
    assertArrayEquals(bytes, found.get(0).headers().get(0).value());
    assertFails("not UTF-8", found.get(0)::valueText);
    assertEquals("", found.get(1).keyText());
    assertEquals(text, found.get(1).valueText());
    assertEquals(text, found.get(1).headers().get(0).valueText());
    assertNull(found.get(2).key());
    assertNull(found.get(2).value());
    assertEquals(List.of(new Header("h", null)), found.get(2).headers());
    assertFails("surrogate", () -> NewRecord.of("\uD83D"));
  }

  @Test
  void aLongKeepsEveryDigit() {
    long timestamp = (1L << 62) + 1;
    kafka.createTopic("t", 1, Map.of("message.timestamp.after.max.ms", Long.MAX_VALUE));

    Position position = kafka.produce("t", NewRecord.of("a").timestamp(timestamp));

    assertEquals(new Position("t", 0, 0), position);
    assertEquals(timestamp, kafka.read("t").get(0).timestamp());
    var json = kafka.call("GET", "/topics/t/records").json().getAsJsonArray().get(0);
    assertEquals(timestamp, json.getAsJsonObject().get("timestamp").getAsLong());
  }

  @Test
  void aReadWaitsForItsCount() {
    assertFails("0 of 1 records", () -> kafka.read("orders", 1, Duration.ZERO));
    var reading = CompletableFuture.supplyAsync(() -> kafka.read("orders", 1));
    kafka.produce("orders", "k", "a");
    assertEquals("k", reading.join().get(0).keyText());
  }

  @Test
  void aGroupsNameStaysTextAndItsLagIsWaitedFor() {
    String group = "a/b &c=d+%é#";
    kafka.produce("orders", null, "a");
    moveOffsets(group, "earliest");

    assertEquals(1, kafka.lag(group));
    assertFails("After 0.001 s", () -> kafka.waitForGroup(group, Duration.ofMillis(1)));
    assertFails("has no members", () -> kafka.waitForAssignment(group, Duration.ZERO));
    moveOffsets(group, "latest");
    kafka.waitForGroup(group);
    assertFails("absent", () -> kafka.waitForGroup(group, "absent"));
    assertEquals(0, kafka.lag(group));
  }

  @Test
  void aFaultHasItsFieldsUntilItIsRemoved() {
    FaultSpec spec =
        FaultSpec.of("OffsetCommit").error("NOT_COORDINATOR").delay(Duration.ofSeconds(1)).times(2);
    Fault first = kafka.faults().add(FaultSpec.of("*").dropResponse());
    Fault second =
        kafka.faults().add(spec.topic("orders").partition(1).group("g").clientId("c").broker(2));

    first.remove();

    var listed = kafka.call("GET", "/faults").json().getAsJsonArray();
    listed.get(0).getAsJsonObject().keySet().removeAll(List.of("id", "hits", "warnings"));
    String expected =
        """
        [{"api": "OffsetCommit", "error": "NOT_COORDINATOR", "delay_ms": 1000, "drop": null,
          "times": 2, "topic": "orders", "partition": 1, "group": "g", "client_id": "c",
          "broker": 2, "action": null, "max_bytes": null, "applied": false, "after": 0, "rate": 1,
          "seed": 0, "status": null, "method": null, "path": null, "is_chaos": false}]\
        """;
    assertEquals(JsonParser.parseString(expected), listed);
    kafka.faults().clear();
    second.close();
    assertEquals("[]", kafka.call("GET", "/faults").json().toString());
    assertEquals(0, second.hits());
  }

  @Test
  void aFaultWarnsOfATopicThatDoesNotExist() {
    FaultSpec spec = FaultSpec.of("Produce").dropRequest();
    assertEquals(List.of(), kafka.faults().add(spec.topic("orders")).warnings());
    assertEquals(
        List.of("There is no topic 'Orders' yet. Did you mean 'orders'?"),
        kafka.faults().add(spec.topic("Orders")).warnings());
  }

  @Test
  void withoutASchemaRegistryItsCallsNameTheOption() {
    String remedy = "build it with schemaRegistry()";
    assertFails(remedy, kafka::schemaRegistryUrl);
    assertFails(remedy, () -> kafka.registerSchema("v", "\"int\""));
    assertFails(remedy, () -> kafka.produce("orders", NewRecord.of("1"), Encoding.of("v")));
  }

  @Test
  void aRefusalHasTheErrorsNameAndMessage() {
    var refusal = assertThrows(ClusterException.class, () -> kafka.createTopic("orders", 1));
    assertEquals("TOPIC_ALREADY_EXISTS", refusal.error());
    assertEquals(409, refusal.status());
    assertFails(
        "Did you mean 'Produce'", () -> kafka.faults().add(FaultSpec.of("Produc").dropRequest()));
    assertFails("a b?c", () -> kafka.read("a b?c"));
  }

  private static void moveOffsets(String group, String to) {
    kafka.call(
        "POST", "/groups/reset-offsets", Map.of("group", group, "topic", "orders", "to", to));
  }

  private static List<String> states() {
    Description cluster = kafka.call("GET", "/cluster").as(Description.class);
    return cluster.brokers().stream().map(Broker::state).toList();
  }
}
