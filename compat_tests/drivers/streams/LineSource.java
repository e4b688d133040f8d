import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import org.apache.kafka.common.config.ConfigDef;
import org.apache.kafka.connect.connector.Task;
import org.apache.kafka.connect.data.Schema;
import org.apache.kafka.connect.source.SourceConnector;
import org.apache.kafka.connect.source.SourceRecord;
import org.apache.kafka.connect.source.SourceTask;

/** A Connect source of a file's lines. Kafka's own, connect-file, is not published for 4.4.0. */
public class LineSource extends SourceConnector {
    private Map<String, String> settings;

    public String version() {
        return "1";
    }

    public void start(Map<String, String> settings) {
        this.settings = settings;
    }

    public Class<? extends Task> taskClass() {
        return Reader.class;
    }

    public List<Map<String, String>> taskConfigs(int most) {
        return List.of(settings);
    }

    public void stop() {}

    public ConfigDef config() {
        return new ConfigDef()
            .define("file", ConfigDef.Type.STRING, ConfigDef.Importance.HIGH, "The file to read.")
            .define("topic", ConfigDef.Type.STRING, ConfigDef.Importance.HIGH, "Where lines go.");
    }

    public static class Reader extends SourceTask {
        private String topic;
        private Map<String, String> source;
        private int linesSent;

        public String version() {
            return "1";
        }

        public void start(Map<String, String> settings) {
            topic = settings.get("topic");
            source = Map.of("file", settings.get("file"));
            Map<String, Object> stored = context.offsetStorageReader().offset(source);
            linesSent = stored == null ? 0 : ((Number) stored.get("lines")).intValue();
        }

        public List<SourceRecord> poll() throws InterruptedException {
            Thread.sleep(100);
            List<String> lines = readLines();
            List<SourceRecord> records = new ArrayList<>();
            while (linesSent < lines.size()) {
                String line = lines.get(linesSent++);
                Map<String, Integer> offset = Map.of("lines", linesSent);
                records.add(new SourceRecord(source, offset, topic, Schema.STRING_SCHEMA, line));
            }
            return records;
        }

        public void stop() {}

        private List<String> readLines() {
            try {
                return Files.readAllLines(Path.of(source.get("file")));
            } catch (IOException error) {
                throw new UncheckedIOException(error);
            }
        }
    }
}
