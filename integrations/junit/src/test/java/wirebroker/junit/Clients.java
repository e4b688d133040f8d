package wirebroker.junit;

import java.util.HashMap;
import java.util.Map;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/** Kafka's own clients, with short waits. */
final class Clients {
  private Clients() {}

  static KafkaProducer<String, String> producer(Cluster kafka, Map<String, ?> settings) {
    var text = new StringSerializer();
    return new KafkaProducer<>(config(kafka, settings), text, text);
  }

  static KafkaConsumer<String, String> consumer(Cluster kafka, Map<String, ?> settings) {
    var text = new StringDeserializer();
    return new KafkaConsumer<>(config(kafka, settings), text, text);
  }

  private static Map<String, Object> config(Cluster kafka, Map<String, ?> settings) {
    var config = new HashMap<String, Object>();
    config.put("bootstrap.servers", kafka.bootstrapServers());
    config.put("client.id", "shop");
    config.put("retry.backoff.ms", 5);
    config.put("reconnect.backoff.ms", 5);
    config.put("fetch.max.wait.ms", 20);
    config.putAll(settings);
    return config;
  }
}
