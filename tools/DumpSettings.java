import com.fasterxml.jackson.databind.ObjectMapper;
import java.lang.reflect.Field;
import java.util.*;
import org.apache.kafka.common.config.ConfigDef;
import org.apache.kafka.coordinator.group.GroupConfig;
import org.apache.kafka.server.config.*;
import org.apache.kafka.server.metrics.ClientMetricsConfigs;
import org.apache.kafka.storage.internals.log.LogConfig;

/** Prints the facts of Kafka's settings as JSON, for generate_settings.py. */
public class DumpSettings {
    public static void main(String[] arguments) throws Exception {
        Map<String, Object> facts = new TreeMap<>();
        facts.put("broker", settings(AbstractKafkaConfig.CONFIG_DEF));
        facts.put("broker_quotas", settings(QuotaConfig.brokerQuotaConfigs()));
        facts.put("topic", settings(LogConfig.configDefCopy()));
        facts.put("group", settings(GroupConfig.CONFIG_DEF));
        facts.put("client_metrics", settings(ClientMetricsConfigs.configDef()));
        facts.put("update_modes", DynamicBrokerConfig.dynamicConfigUpdateModes());
        facts.put("per_listener", DynamicBrokerConfig.DYNAMIC_SECURITY_CONFIGS);

        Map<String, List<String>> topicSynonyms = new TreeMap<>();
        ServerTopicConfigSynonyms.ALL_TOPIC_CONFIG_SYNONYMS.forEach((name, synonyms) ->
            topicSynonyms.put(name, synonyms.stream().map(ConfigSynonym::name).toList()));
        facts.put("topic_synonyms", topicSynonyms);
        Map<String, List<String>> groupSynonyms = new TreeMap<>();
        GroupConfig.ALL_GROUP_CONFIG_SYNONYMS.forEach((name, synonym) ->
            synonym.ifPresent(found -> groupSynonyms.put(name, List.of(found))));
        facts.put("group_synonyms", groupSynonyms);

        System.out.println(new ObjectMapper().writeValueAsString(facts));
    }

    static Map<String, Object> settings(ConfigDef definitions) throws Exception {
        Map<String, Object> settings = new TreeMap<>();
        for (ConfigDef.ConfigKey key : definitions.configKeys().values()) {
            Map<String, Object> facts = new TreeMap<>();
            facts.put("type", key.type.name());
            facts.put("default",
                key.hasDefault() ? ConfigDef.convertToString(key.defaultValue, key.type) : null);
            facts.put("internal", key.internalConfig);
            if (key.validator != null) {
                facts.put("validator", key.validator.getClass().getName());
                facts.put("accepts", key.validator.toString());
            }
            if (key.validator instanceof ConfigDef.ValidList) {
                Field emptyAllowed = ConfigDef.ValidList.class.getDeclaredField("isEmptyAllowed");
                emptyAllowed.setAccessible(true);
                facts.put("may_be_empty", emptyAllowed.get(key.validator));
            }
            settings.put(key.name, facts);
        }
        return settings;
    }
}
