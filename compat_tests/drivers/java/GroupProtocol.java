import com.fasterxml.jackson.databind.JsonNode;
import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.consumer.Consumer;
import org.apache.kafka.clients.consumer.ConsumerRebalanceListener;
import org.apache.kafka.clients.consumer.SubscriptionPattern;

/** What differs for a consumer whose partitions the broker assigns (KIP-848). */
final class GroupProtocol {
    static void choose(JsonNode settings, Map<String, Object> config) {
        if (settings.path("broker_assigns").asBoolean()) {
            config.put("group.protocol", "consumer");
            List.of("heartbeat.interval.ms", "partition.assignment.strategy", "session.timeout.ms")
                    .forEach(config::remove);
        }
    }

    /** As in librdkafka, a topic that begins with ^ is a pattern. */
    static void subscribe(Consumer<?, ?> consumer, String topic, ConsumerRebalanceListener listener) {
        if (topic.startsWith("^")) {
            consumer.subscribe(new SubscriptionPattern(topic), listener);
        } else {
            consumer.subscribe(List.of(topic), listener);
        }
    }
}
