package example;

import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.springframework.kafka.annotation.KafkaListener;
import org.springframework.kafka.core.KafkaTemplate;
import org.springframework.stereotype.Component;

@Component
class Billing {
  private final KafkaTemplate<String, String> template;

  Billing(KafkaTemplate<String, String> template) {
    this.template = template;
  }

  @KafkaListener(topics = "orders", groupId = "billing")
  void bill(ConsumerRecord<String, String> order) {
    // Waits, so that the order's offset is committed only once its invoice is stored.
    template.send("invoices", order.key(), "1 x " + order.value()).join();
  }
}
