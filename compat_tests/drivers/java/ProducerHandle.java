import com.fasterxml.jackson.databind.JsonNode;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Future;
import org.apache.kafka.clients.consumer.OffsetAndMetadata;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.clients.producer.RecordMetadata;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.ByteArraySerializer;

final class ProducerHandle {
    private final KafkaProducer<byte[], byte[]> producer;
    private final ConsumerHandle consumer;

    ProducerHandle(JsonNode settings, ConsumerHandle consumer) {
        this.consumer = consumer;
        var config = Driver.connection(settings);
        config.put("acks", settings.get("acks").asText());
        config.put("compression.type", settings.get("compression").asText());
        config.put("enable.idempotence", settings.get("idempotent").asBoolean());
        if (settings.hasNonNull("transactional_id")) {
            config.put("transactional.id", settings.get("transactional_id").asText());
            config.put("transaction.timeout.ms", settings.get("transaction_timeout_ms").asInt());
        }
        producer = new KafkaProducer<>(config, new ByteArraySerializer(), new ByteArraySerializer());
        if (settings.hasNonNull("transactional_id")) {
            producer.initTransactions();
        }
    }

    List<Long> send(JsonNode request) throws Exception {
        var sent = new ArrayList<Future<RecordMetadata>>();
        for (JsonNode given : request.get("records")) {
            var record = new ProducerRecord<>(
                    request.get("topic").asText(),
                    given.get("partition").asInt(),
                    given.get("timestamp").asLong(),
                    given.get("key").binaryValue(),
                    given.get("value").binaryValue());
            for (JsonNode header : given.get("headers")) {
                record.headers().add(header.get("name").asText(), header.get("value").binaryValue());
            }
            sent.add(producer.send(record));
        }
        var offsets = new ArrayList<Long>();
        for (var future : sent) {
            offsets.add(future.get().offset());
        }
        return offsets;
    }

    void begin(JsonNode request) {
        producer.beginTransaction();
    }

    void sendOffset(JsonNode request) throws Exception {
        var partition = new TopicPartition(request.get("topic").asText(), 0);
        var offset = new OffsetAndMetadata(request.get("offset").asLong());
        producer.sendOffsetsToTransaction(Map.of(partition, offset), consumer.groupMetadata());
    }

    void commit(JsonNode request) {
        producer.commitTransaction();
    }

    void abort(JsonNode request) {
        producer.abortTransaction();
    }

    void close(JsonNode request) {
        producer.close(Duration.ofSeconds(5));
    }
}
