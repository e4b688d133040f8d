package wirebroker.junit;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static wirebroker.junit.Failures.assertFails;

import java.io.IOException;
import java.net.Proxy;
import java.net.ProxySelector;
import java.net.SocketAddress;
import java.net.URI;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class LifecycleTest {
  private final WirebrokerExtension.Builder builder = WirebrokerExtension.builder();

  @AfterEach
  void noProcessIsLeft() {
    assertEquals(List.of(), ProcessHandle.current().children().toList());
  }

  @Test
  void aSnapshotAndASeedAreThereAgainAfterAReset(@TempDir Path files) throws IOException {
    Path seed = Files.writeString(files.resolve("a seed.yaml"), "topics: {seeded: {records: [b]}}");
    Path snapshot = files.resolve("snapshot");
    Cluster source = WirebrokerExtension.builder().topic("saved", 1).build();
    Cluster kafka = builder.seed(seed).snapshot(snapshot).build();
    try {
      source.produce("saved", null, "a");
      Files.write(snapshot, source.call("GET", "/snapshot").bytes());
      kafka.produce("saved", null, "dropped");

      kafka.reset();

      assertEquals(List.of("a"), values(kafka, "saved"));
      assertEquals(List.of("b"), values(kafka, "seeded"));
    } finally {
      source.stop();
      kafka.stop();
    }
  }

  @Test
  void settingsApplyAndTheEnvironmentAndProxiesDoNot() {
    assertEquals("7", System.getenv("KAFKA_LOG_RETENTION_MS"), "The POM sets it.");
    Cluster kafka = builder.setting("log.retention.bytes", 12345).topic("t", 1).build();
    ProxySelector original = ProxySelector.getDefault();
    ProxySelector.setDefault(new UnusableProxies());
    try {
      var config = kafka.call("GET", "/topics/t/config").json().getAsJsonObject();

      assertEquals(12345, config.getAsJsonObject("retention.bytes").get("value").getAsLong());
      assertEquals(604_800_000, config.getAsJsonObject("retention.ms").get("value").getAsLong());
      assertTrue(kafka.log().contains(kafka.httpUrl().toString()), kafka.log());
    } finally {
      ProxySelector.setDefault(original);
      kafka.stop();
    }
    assertFails("has stopped", kafka::bootstrapServers);
  }

  @Test
  void aMissingCommandIsNamed(@TempDir Path files) {
    Cluster kafka = builder.command(files.resolve("absent")).build();
    assertFails("absent", kafka::start);
    assertFails("WIREBROKER_COMMAND", kafka::start);
  }

  @Test
  void aFailedStartHasTheBrokersMessage() {
    assertFails("num.partitions", builder.setting("num.partitions", "x").build()::start);
  }

  @Test
  void anUnknownSettingIsRefused() {
    assertFails("no setting 'num.partition'", builder.setting("num.partition", 1).build()::start);
  }

  @Test
  void aWrongTopicIsRefused() {
    assertFails("only ASCII letters", () -> builder.topic("a:1:1,b", 1));
    assertFails("at least one partition", () -> builder.topic("a", 0));
  }

  @Test
  void anInterruptEndsTheStart() {
    Thread.currentThread().interrupt();
    assertFails("Interrupted", builder.build()::start);
    assertTrue(Thread.interrupted());
  }

  private static List<String> values(Cluster kafka, String topic) {
    return kafka.read(topic).stream().map(StoredRecord::valueText).toList();
  }

  private static final class UnusableProxies extends ProxySelector {
    @Override
    public List<Proxy> select(URI uri) {
      throw new AssertionError("A proxy was looked up for " + uri);
    }

    @Override
    public void connectFailed(URI uri, SocketAddress address, IOException failure) {}
  }
}
