package example;

import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.extension.RegisterExtension;
import org.springframework.beans.factory.annotation.Autowired;
import org.springframework.boot.test.context.SpringBootTest;
import org.springframework.context.Lifecycle;
import org.springframework.kafka.config.KafkaListenerEndpointRegistry;
import org.springframework.test.context.DynamicPropertyRegistry;
import org.springframework.test.context.DynamicPropertySource;
import wirebroker.junit.WirebrokerExtension;

/**
 * Its subclasses share one cluster and one Spring context. Listeners are stopped during each reset,
 * or they could carry one test's records and offsets into the next.
 */
@SpringBootTest(properties = "spring.kafka.listener.auto-startup=false")
abstract class KafkaTestBase {
  @RegisterExtension
  static final WirebrokerExtension kafka =
      WirebrokerExtension.builder().topic("orders", 3).topic("invoices", 1).keepRunning().build();

  @Autowired KafkaListenerEndpointRegistry listeners;

  @DynamicPropertySource
  static void kafkaProperties(DynamicPropertyRegistry properties) {
    properties.add("spring.kafka.bootstrap-servers", kafka::bootstrapServers);
  }

  @BeforeEach
  void startListeners() {
    listeners.getListenerContainers().forEach(Lifecycle::start);
  }

  @AfterEach
  void stopListeners() {
    kafka.faults().clear(); // A listener that is retrying could not stop.
    listeners.stop();
  }
}
