package example;

import static org.junit.jupiter.api.Assertions.assertEquals;

import java.util.List;
import org.junit.jupiter.api.RepeatedTest;
import org.springframework.beans.factory.annotation.Autowired;
import org.springframework.kafka.core.KafkaTemplate;
import wirebroker.junit.StoredRecord;

class BillingTest extends KafkaTestBase {
  @Autowired KafkaTemplate<String, String> template;

  // Each run finds the topics empty, in the same context.
  @RepeatedTest(2)
  void eachOrderIsBilled() {
    template.send("orders", "ada", "tea").join();
    template.send("orders", "ada", "milk").join();

    kafka.waitForGroup("billing");

    List<String> invoices = kafka.read("invoices").stream().map(StoredRecord::valueText).toList();
    assertEquals(List.of("1 x tea", "1 x milk"), invoices);
  }
}
