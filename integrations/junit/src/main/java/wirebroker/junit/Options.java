package wirebroker.junit;

import static java.util.stream.Collectors.joining;

import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.condition.OS;

/** From a cluster's options to the command line and environment of {@code wirebroker serve}. */
record Options(
    Path command,
    int brokers,
    Map<String, Integer> topics,
    Map<String, String> settings,
    Path seed,
    Path snapshot,
    boolean hasSchemaRegistry) {

  static final String TOKEN_VARIABLE = "WIREBROKER_HTTP_TOKEN";
  private static final String REPLICAS_SETTING = "default.replication.factor";
  private static final int USUAL_REPLICAS = 3;

  ProcessBuilder toProcess(Path readyFile, String token) {
    var builder = new ProcessBuilder(commandLine(readyFile));
    Map<String, String> environment = builder.environment();
    // The broker would take the application's variables for its own settings.
    environment.keySet().removeIf(name -> name.startsWith("KAFKA_"));
    // It creates these during a reset, before any client can auto-create them.
    environment.put(
        "KAFKA_CREATE_TOPICS",
        topics.entrySet().stream()
            .map(topic -> topic.getKey() + ":" + topic.getValue() + ":" + replicas())
            .collect(joining(",")));
    // A token would apply to the registry too, and the application may have only its URL.
    if (!hasSchemaRegistry) {
      environment.put(TOKEN_VARIABLE, token);
    }
    return builder;
  }

  static String variable(String name, String otherwise) {
    String value = System.getenv(name);
    return value == null || value.isBlank() ? otherwise : value.strip();
  }

  private String replicas() {
    return settings.getOrDefault(REPLICAS_SETTING, "" + Math.min(brokers, USUAL_REPLICAS));
  }

  private List<String> commandLine(Path readyFile) {
    String program =
        command == null ? variable("WIREBROKER_COMMAND", "wirebroker") : command.toString();
    var line = new ArrayList<>(List.of(program, "serve", "--ephemeral", "--port=0"));
    line.addAll(List.of("--http-port=0", "--ready-file=" + readyFile, "--brokers=" + brokers));
    if (!OS.WINDOWS.isCurrentOs()) {
      line.add("--exit-with-pid=" + ProcessHandle.current().pid());
    }
    line.add("--strict-settings"); // Nobody reads the warnings of a test that passes.
    line.add("--override=" + REPLICAS_SETTING + "=" + replicas());
    settings.forEach((name, value) -> line.add("--override=" + name + "=" + value));
    if (seed != null) {
      line.add("--seed=" + seed);
    }
    if (snapshot != null) {
      line.add("--snapshot=" + snapshot);
    }
    if (hasSchemaRegistry) {
      line.add("--registry-port=0");
    }
    return line;
  }
}
