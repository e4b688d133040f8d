import com.fasterxml.jackson.databind.JsonNode;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Set;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.AlterConfigOp;
import org.apache.kafka.clients.admin.ConfigEntry;
import org.apache.kafka.clients.admin.GroupListing;
import org.apache.kafka.clients.admin.ListOffsetsOptions;
import org.apache.kafka.clients.admin.MemberDescription;
import org.apache.kafka.clients.admin.NewPartitions;
import org.apache.kafka.clients.admin.NewTopic;
import org.apache.kafka.clients.admin.OffsetSpec;
import org.apache.kafka.clients.admin.RecordsToDelete;
import org.apache.kafka.common.IsolationLevel;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.config.ConfigResource;

final class AdminHandle {
    private final Admin admin;

    AdminHandle(JsonNode settings) {
        admin = Admin.create(Driver.connection(settings));
    }

    void createTopic(JsonNode request) throws Exception {
        var topic = new NewTopic(topic(request), request.get("partitions").asInt(), (short) -1);
        admin.createTopics(List.of(topic.configs(configs(request)))).all().get();
    }

    void deleteTopic(JsonNode request) throws Exception {
        admin.deleteTopics(List.of(topic(request))).all().get();
    }

    Map<String, Integer> topics(JsonNode request) throws Exception {
        var counts = new HashMap<String, Integer>();
        admin.describeTopics(admin.listTopics().names().get()).allTopicNames().get()
                .forEach((name, topic) -> counts.put(name, topic.partitions().size()));
        return counts;
    }

    void growTopic(JsonNode request) throws Exception {
        var total = NewPartitions.increaseTo(request.get("partitions").asInt());
        admin.createPartitions(Map.of(topic(request), total)).all().get();
    }

    Map<String, String> topicConfigs(JsonNode request) throws Exception {
        var resource = new ConfigResource(ConfigResource.Type.TOPIC, topic(request));
        var values = new HashMap<String, String>();
        admin.describeConfigs(List.of(resource)).all().get().get(resource).entries()
                .forEach(entry -> values.put(entry.name(), entry.value()));
        return values;
    }

    void setTopicConfigs(JsonNode request) throws Exception {
        var resource = new ConfigResource(ConfigResource.Type.TOPIC, topic(request));
        var changes = new ArrayList<AlterConfigOp>();
        configs(request).forEach((name, value) ->
                changes.add(new AlterConfigOp(new ConfigEntry(name, value), AlterConfigOp.OpType.SET)));
        admin.incrementalAlterConfigs(Map.of(resource, changes)).all().get();
    }

    long offsetAt(JsonNode request) throws Exception {
        long timestamp = request.get("timestamp").asLong();
        var spec = timestamp == -2 ? OffsetSpec.earliest()
                : timestamp == -1 ? OffsetSpec.latest()
                : OffsetSpec.forTimestamp(timestamp);
        var level = IsolationLevel.valueOf(request.get("isolation").asText().toUpperCase(Locale.ROOT));
        var partition = partition(request);
        return admin.listOffsets(Map.of(partition, spec), new ListOffsetsOptions(level))
                .partitionResult(partition).get().offset();
    }

    void deleteRecords(JsonNode request) throws Exception {
        var before = RecordsToDelete.beforeOffset(request.get("offset").asLong());
        admin.deleteRecords(Map.of(new TopicPartition(topic(request), 0), before)).all().get();
    }

    List<String> groups(JsonNode request) throws Exception {
        return admin.listGroups().all().get().stream().map(GroupListing::groupId).toList();
    }

    Map<String, Object> describeGroup(JsonNode request) throws Exception {
        var group = admin.describeConsumerGroups(List.of(group(request))).all().get().get(group(request));
        var clientIds = group.members().stream().map(MemberDescription::clientId).toList();
        return Map.of("state", group.groupState().toString(), "client_ids", clientIds);
    }

    void deleteGroup(JsonNode request) throws Exception {
        admin.deleteConsumerGroups(List.of(group(request))).all().get();
    }

    Map<Integer, Long> groupOffsets(JsonNode request) throws Exception {
        var offsets = new HashMap<Integer, Long>();
        admin.listConsumerGroupOffsets(group(request)).partitionsToOffsetAndMetadata().get()
                .forEach((partition, committed) -> {
                    if (committed != null && partition.topic().equals(topic(request))) {
                        offsets.put(partition.partition(), committed.offset());
                    }
                });
        return offsets;
    }

    void deleteGroupOffset(JsonNode request) throws Exception {
        admin.deleteConsumerGroupOffsets(group(request), Set.of(partition(request))).all().get();
    }

    void close(JsonNode request) {
        admin.close();
    }

    private static String topic(JsonNode request) {
        return request.get("topic").asText();
    }

    private static String group(JsonNode request) {
        return request.get("group").asText();
    }

    private static TopicPartition partition(JsonNode request) {
        return new TopicPartition(topic(request), request.get("partition").asInt());
    }

    private static Map<String, String> configs(JsonNode request) {
        var configs = new HashMap<String, String>();
        request.get("configs").properties()
                .forEach(entry -> configs.put(entry.getKey(), entry.getValue().asText()));
        return configs;
    }
}
