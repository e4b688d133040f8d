import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.time.Duration;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.AlterConfigOp;
import org.apache.kafka.clients.admin.ConfigEntry;
import org.apache.kafka.clients.consumer.AcknowledgeType;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.KafkaShareConsumer;
import org.apache.kafka.common.config.ConfigResource;
import org.apache.kafka.common.serialization.StringDeserializer;

/** Share consumers by name. It answers each line of words with a line that starts "ok" or "error". */
public class ShareDriver {
    private final Map<String, KafkaShareConsumer<String, String>> consumers = new HashMap<>();
    private final Map<String, ConsumerRecord<String, String>> polled = new HashMap<>();

    public static void main(String[] args) throws Exception {
        var driver = new ShareDriver();
        var input = new BufferedReader(new InputStreamReader(System.in));
        for (String line; (line = input.readLine()) != null; ) {
            try {
                System.out.println("ok " + driver.obey(line.split(" ")));
            } catch (Exception error) {
                System.out.println("error " + error.toString().replace('\n', ' '));
            }
        }
        System.exit(0);
    }

    private String obey(String[] words) throws Exception {
        String name = words[1];
        var consumer = consumers.get(name);
        switch (words[0]) {
            case "configure" -> configure(name, words[2], settings(words));
            case "open" -> {
                var text = new StringDeserializer();
                consumers.put(name, new KafkaShareConsumer<>(settings(words), text, text));
                consumers.get(name).subscribe(List.of(words[2]));
            }
            case "poll" -> {
                var lines = new ArrayList<String>();
                for (var record : consumer.poll(Duration.ofMillis(100))) {
                    polled.put(name + record.value(), record);
                    lines.add(record.value() + "=" + record.deliveryCount().orElseThrow());
                }
                return String.join(" ", lines);
            }
            case "acknowledge" ->
                consumer.acknowledge(polled.get(name + words[2]), AcknowledgeType.valueOf(words[3]));
            case "commit" -> {
                for (var failure : consumer.commitSync().values()) {
                    if (failure.isPresent()) throw failure.get();
                }
            }
            case "close" -> consumers.remove(name).close();
            default -> throw new IllegalArgumentException(words[0]);
        }
        return "";
    }

    private static Map<String, Object> settings(String[] words) {
        var settings = new HashMap<String, Object>();
        for (int index = 3; index < words.length; index++) {
            String[] pair = words[index].split("=", 2);
            settings.put(pair[0], pair[1]);
        }
        return settings;
    }

    private static void configure(String group, String bootstrap, Map<String, Object> settings)
            throws Exception {
        var resource = new ConfigResource(ConfigResource.Type.GROUP, group);
        var changes = new ArrayList<AlterConfigOp>();
        settings.forEach((key, value) -> changes.add(
            new AlterConfigOp(new ConfigEntry(key, (String) value), AlterConfigOp.OpType.SET)));
        try (var admin = Admin.create(Map.<String, Object>of("bootstrap.servers", bootstrap))) {
            admin.incrementalAlterConfigs(Map.of(resource, changes)).all().get();
        }
    }
}
