package example;

import static org.junit.jupiter.api.Assertions.assertEquals;

import java.time.Duration;
import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.RegisterExtension;
import wirebroker.junit.ChaosTest;
import wirebroker.junit.Fault;
import wirebroker.junit.FaultSpec;
import wirebroker.junit.Member;
import wirebroker.junit.WirebrokerExtension;

class OrdersTest {
  @RegisterExtension
  static final WirebrokerExtension kafka =
      WirebrokerExtension.builder().brokers(3).topic("orders", 1).build();

  @Test
  void anOrderIsStoredOnceThoughItsReplyIsLost() throws Exception {
    Fault fault = kafka.faults().add(FaultSpec.of("Produce").dropResponse().times(1));

    try (var producer = producer()) {
      producer.send(new ProducerRecord<>("orders", "ada", "tea")).get();
    }

    assertEquals(1, fault.hits());
    assertEquals(1, kafka.read("orders").size());
  }

  // With enable.idempotence=false, the first schedule fails it.
  @ChaosTest(2)
  void anOrderIsStoredOnceUnderChaos() throws Exception {
    try (var producer = producer()) {
      producer.send(new ProducerRecord<>("orders", "ada", "tea")).get();
    }

    assertEquals(1, kafka.read("orders").size());
  }

  @Test
  void anOrderIsReadWhileABrokerIsDown() {
    kafka.produce("orders", "ada", "tea");
    kafka.stopBroker(1);

    try (var consumer = consumer()) {
      consumer.subscribe(List.of("orders"));
      assertEquals("tea", consumer.poll(Duration.ofSeconds(30)).iterator().next().value());
      Member member = kafka.waitForAssignment("billing", 1).get(0);
      assertEquals(List.of(new Member.Partition("orders", 0)), member.assignment());
      assertEquals(1, kafka.lag("billing"));
      consumer.commitSync();
    }

    assertEquals(0, kafka.lag("billing"));
  }

  private static KafkaProducer<String, String> producer() {
    Map<String, Object> config = Map.of("bootstrap.servers", kafka.bootstrapServers());
    return new KafkaProducer<>(config, new StringSerializer(), new StringSerializer());
  }

  private static KafkaConsumer<String, String> consumer() {
    Map<String, Object> config =
        Map.of(
            "bootstrap.servers",
            kafka.bootstrapServers(),
            "group.id",
            "billing",
            "auto.offset.reset",
            "earliest",
            "enable.auto.commit",
            false);
    return new KafkaConsumer<>(config, new StringDeserializer(), new StringDeserializer());
  }
}
