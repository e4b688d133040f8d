import com.fasterxml.jackson.databind.JsonNode;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Collection;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.LinkedBlockingQueue;
import org.apache.kafka.clients.consumer.ConsumerGroupMetadata;
import org.apache.kafka.clients.consumer.ConsumerRebalanceListener;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.CooperativeStickyAssignor;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.consumer.RangeAssignor;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;

/** Polls without pause. A consumer is not thread-safe, so all calls take turns on one thread. */
final class ConsumerHandle implements ConsumerRebalanceListener {
    private final KafkaConsumer<byte[], byte[]> consumer;
    private final BlockingQueue<Object> events = new LinkedBlockingQueue<>();
    private final ExecutorService thread = Executors.newSingleThreadExecutor();
    private boolean open = true;

    ConsumerHandle(JsonNode settings) {
        var config = Driver.connection(settings);
        var assignor = settings.get("cooperative").asBoolean()
                ? CooperativeStickyAssignor.class
                : RangeAssignor.class;
        config.put("auto.offset.reset", "earliest");
        config.put("enable.auto.commit", false);
        config.put("fetch.max.wait.ms", settings.get("fetch_wait_ms").asInt());
        config.put("group.id", settings.get("group").textValue());
        config.put("group.instance.id", settings.get("instance_id").textValue());
        config.put("group.protocol", "classic");
        config.put("heartbeat.interval.ms", settings.get("heartbeat_ms").asInt());
        config.put("isolation.level", settings.get("isolation").asText());
        config.put("partition.assignment.strategy", assignor.getName());
        config.put("session.timeout.ms", settings.get("session_timeout_ms").asInt());
        GroupProtocol.choose(settings, config);
        consumer = new KafkaConsumer<>(config, new ByteArrayDeserializer(), new ByteArrayDeserializer());

        String topic = settings.get("topic").asText();
        if (settings.hasNonNull("group")) {
            GroupProtocol.subscribe(consumer, topic, this);
        } else {
            var partition = new TopicPartition(topic, settings.get("partition").asInt());
            consumer.assign(List.of(partition));
            if (settings.get("offset").asLong() >= 0) {
                consumer.seek(partition, settings.get("offset").asLong());
            }
        }
        thread.execute(this::pollAndRequeue);
    }

    @Override
    public void onPartitionsAssigned(Collection<TopicPartition> partitions) {
        events.add(Map.of("assigned", partitions.stream().map(TopicPartition::partition).toList()));
    }

    @Override
    public void onPartitionsRevoked(Collection<TopicPartition> partitions) {
        events.add(Map.of("revoked", partitions.stream().map(TopicPartition::partition).toList()));
    }

    List<Object> poll(JsonNode request) {
        var drained = new ArrayList<>();
        events.drainTo(drained);
        return drained;
    }

    ConsumerGroupMetadata groupMetadata() throws Exception {
        return thread.submit(consumer::groupMetadata).get();
    }

    void commit(JsonNode request) throws Exception {
        thread.submit(() -> consumer.commitSync()).get();
    }

    void close(JsonNode request) throws Exception {
        thread.submit(() -> open = false).get();
        thread.shutdown();
        consumer.close();
    }

    private void pollAndRequeue() {
        if (!open) {
            return;
        }
        try {
            for (var record : consumer.poll(Duration.ofMillis(20))) {
                events.add(Map.of("record", fields(record)));
            }
        } catch (RuntimeException error) {
            events.add(Driver.failure(error));
            return; // What poll throws is fatal: it retries the rest by itself.
        }
        thread.execute(this::pollAndRequeue);
    }

    private static Map<String, Object> fields(ConsumerRecord<byte[], byte[]> record) {
        var headers = new ArrayList<Map<String, Object>>();
        for (var header : record.headers()) {
            var pair = new HashMap<String, Object>();
            pair.put("name", header.key());
            pair.put("value", header.value());
            headers.add(pair);
        }
        var fields = new HashMap<String, Object>();
        fields.put("partition", record.partition());
        fields.put("offset", record.offset());
        fields.put("timestamp", record.timestamp());
        fields.put("key", record.key());
        fields.put("value", record.value());
        fields.put("headers", headers);
        return fields;
    }
}
