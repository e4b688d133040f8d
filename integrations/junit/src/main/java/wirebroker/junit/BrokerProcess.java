package wirebroker.junit;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.BufferedReader;
import java.io.File;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.net.URI;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.UUID;
import java.util.concurrent.ArrayBlockingQueue;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.TimeUnit;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.junit.jupiter.api.condition.OS;

/** The child process, once it is ready. */
final class BrokerProcess {
  private static final String READY_LINE = "wirebroker ready on ";
  // With SASL, TLS or ACLs the broker needs a token, and makes one if it was given none.
  private static final Pattern MADE_TOKEN = Pattern.compile("HTTP needs this token.*: (\\S+)");
  private static final long STOP_TIMEOUT_S = 30;

  record ReadyFile(String bootstrapServers, URI httpUrl, String schemaRegistryUrl) {}

  final String token;
  final ReadyFile addresses;

  private final StringBuffer log = new StringBuffer();
  private final Process process;

  BrokerProcess(Options options) throws IOException {
    String chosen = Options.variable(Options.TOKEN_VARIABLE, UUID.randomUUID().toString());
    Path directory = Files.createTempDirectory("wirebroker-");
    Path readyFile = directory.resolve("ready.json");
    try {
      process = launch(options.toProcess(readyFile, chosen));
      try {
        awaitReadyLine();
        addresses = Json.GSON.fromJson(Files.readString(readyFile), ReadyFile.class);
        Matcher made = MADE_TOKEN.matcher(log());
        token = made.find() ? made.group(1) : chosen;
      } catch (IOException | RuntimeException e) {
        stop();
        throw e;
      }
    } finally {
      // Now, so that nothing stays if this JVM is killed.
      for (File file : directory.toFile().listFiles()) {
        Files.delete(file.toPath());
      }
      Files.delete(directory);
    }
  }

  String log() {
    return log.toString();
  }

  /** Not cut short by an interrupt, which is how JUnit ends a test that has timed out. */
  void stop() {
    process.toHandle().destroy(); // Process.destroy() would close the log's pipe too.
    process.onExit().completeOnTimeout(process, STOP_TIMEOUT_S, TimeUnit.SECONDS).join();
    if (process.isAlive()) {
      process.destroyForcibly();
    }
  }

  private static Process launch(ProcessBuilder builder) {
    try {
      Process process = builder.redirectErrorStream(true).start();
      if (OS.WINDOWS.isCurrentOs()) { // It has no --exit-with-pid.
        Runtime.getRuntime().addShutdownHook(new Thread(process::destroy));
      }
      return process;
    } catch (IOException e) {
      String remedy = "Put wirebroker on PATH, or name it in WIREBROKER_COMMAND or command().";
      throw new IllegalStateException(e.getMessage() + ". " + remedy, e);
    }
  }

  private void awaitReadyLine() {
    BlockingQueue<Boolean> isReady = new ArrayBlockingQueue<>(2);
    var reader = new Thread(() -> readOutput(isReady), "wirebroker-log");
    reader.setDaemon(true);
    reader.start();
    try {
      if (!isReady.take()) {
        throw new IllegalStateException(
            "wirebroker ended with status " + process.waitFor() + " before it was ready:\n" + log);
      }
    } catch (InterruptedException e) {
      Thread.currentThread().interrupt();
      throw new IllegalStateException("Interrupted before wirebroker was ready:\n" + log, e);
    }
  }

  private void readOutput(BlockingQueue<Boolean> isReady) {
    try (BufferedReader output = process.inputReader(UTF_8)) {
      for (String line; (line = output.readLine()) != null; ) {
        log.append(line + "\n");
        if (line.startsWith(READY_LINE)) {
          isReady.offer(true);
        }
      }
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    } finally {
      isReady.offer(false);
    }
  }
}
