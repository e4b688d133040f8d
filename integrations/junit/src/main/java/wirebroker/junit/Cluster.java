package wirebroker.junit;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.math.BigDecimal;
import java.net.URI;
import java.time.Duration;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/**
 * Brokers in a child process, on free ports of loopback. Each call blocks until its work is done. A
 * refusal, or a wait that times out, is a {@link ClusterException}. A wait is 10 s by default, and
 * 120 s at most.
 */
public abstract class Cluster {
  private static final Duration DEFAULT_TIMEOUT = Duration.ofSeconds(10);

  private record Run(BrokerProcess process, HttpApi api, Faults faults) {}

  private record Lag(long lag) {}

  private record Registered(int id) {}

  private final Options options;
  private Run run;
  private boolean isStopped;

  Cluster(Options options) {
    this.options = options;
  }

  /** The brokers' addresses, with commas between. */
  public String bootstrapServers() {
    return running().process().addresses.bootstrapServers();
  }

  /** As a serializer's {@code schema.registry.url} takes it. */
  public String schemaRegistryUrl() {
    requireSchemaRegistry();
    return running().process().addresses.schemaRegistryUrl();
  }

  public URI httpUrl() {
    return running().process().addresses.httpUrl();
  }

  /** The HTTP API's bearer token, which is also the console's password. */
  public String httpToken() {
    return running().process().token;
  }

  /** What the process has logged so far. */
  public String log() {
    return running().process().log();
  }

  public Faults faults() {
    return running().faults();
  }

  /** Back to the first topics and seed, with every broker up, and no faults or offsets. */
  public void reset() {
    faults().clear(); // So that each keeps its count of hits.
    call("POST", "/cluster/reset");
  }

  public void createTopic(String name, int partitions) {
    createTopic(name, partitions, Map.of());
  }

  public void createTopic(String name, int partitions, Map<String, ?> config) {
    call("POST", "/topics", Map.of("name", name, "partitions", partitions, "config", config));
  }

  /** The key and the value may be null. */
  public Position produce(String topic, String key, String value) {
    return produce(topic, NewRecord.of(value).key(key));
  }

  public Position produce(String topic, NewRecord record) {
    return produce(topic, List.of(record)).get(0);
  }

  public List<Position> produce(String topic, List<NewRecord> records) {
    return send(topic, records, Map.of());
  }

  /** The record holds JSON, which is encoded under a schema. */
  public Position produce(String topic, NewRecord record, Encoding encoding) {
    return produce(topic, List.of(record), encoding).get(0);
  }

  public List<Position> produce(String topic, List<NewRecord> records, Encoding encoding) {
    requireSchemaRegistry();
    return send(topic, records, encoding.fields);
  }

  /** Returns its id. Whether it is Avro, Protobuf or JSON Schema follows from the text. */
  public int registerSchema(String subject, String schema) {
    return registerSchema(subject, NewSchema.of(schema));
  }

  public int registerSchema(String subject, NewSchema schema) {
    requireSchemaRegistry();
    var fields = new HashMap<>(schema.fields);
    fields.put("subject", subject);
    return call("POST", "/schemas", fields).as(Registered.class).id();
  }

  /** Every committed record, by partition and then by offset. */
  public List<StoredRecord> read(String topic) {
    return read(topic, 0);
  }

  /** Every committed record, once there are at least {@code count}. */
  public List<StoredRecord> read(String topic, int count) {
    return read(topic, count, DEFAULT_TIMEOUT);
  }

  public List<StoredRecord> read(String topic, int count, Duration timeout) {
    var fields = Map.of("count", count, "timeout_s", seconds(timeout));
    return List.of(call("GET", recordsPath(topic), fields).as(StoredRecord[].class));
  }

  /** Waits until the group has committed past every record of the topics, or of all it reads. */
  public void waitForGroup(String group, String... topics) {
    waitForGroup(group, DEFAULT_TIMEOUT, topics);
  }

  public void waitForGroup(String group, Duration timeout, String... topics) {
    waitFor("/groups/wait", group, timeout, "topics", topics.length == 0 ? null : topics);
  }

  /** Waits until the group is stable and has partitions. */
  public List<Member> waitForAssignment(String group) {
    return waitForAssignment(group, DEFAULT_TIMEOUT);
  }

  public List<Member> waitForAssignment(String group, Duration timeout) {
    return waitForMembers(group, null, timeout);
  }

  /** Waits until the group is stable and has partitions, with exactly that many members. */
  public List<Member> waitForAssignment(String group, int members) {
    return waitForAssignment(group, members, DEFAULT_TIMEOUT);
  }

  public List<Member> waitForAssignment(String group, int members, Duration timeout) {
    return waitForMembers(group, members, timeout);
  }

  /** How many offsets the group has yet to read, in all. */
  public long lag(String group) {
    return call("GET", "/groups/lag", Map.of("group", group)).as(Lag.class).lag();
  }

  /** A controlled shutdown, which moves its leaders first. */
  public void stopBroker(int id) {
    call("POST", "/brokers/" + id + "/stop");
  }

  public void startBroker(int id) {
    call("POST", "/brokers/" + id + "/start");
  }

  /** What clients' traffic since the last reset shows that will hurt in production, worst first. */
  public List<Finding> findings() {
    return List.of(call("GET", "/findings").as(Finding[].class));
  }

  /** The causes of the group's recent rebalances, oldest first. */
  public List<GroupEvent> groupHistory(String group) {
    return List.of(call("GET", "/groups/history", Map.of("group", group)).as(GroupEvent[].class));
  }

  /** How the last thousand transactions ended, oldest first. */
  public List<TransactionEvent> transactionHistory() {
    return endedTransactions(Map.of());
  }

  public List<TransactionEvent> transactionHistory(String transactionalId) {
    return endedTransactions(Map.of("transactional_id", transactionalId));
  }

  /** Causes a fault about every 2 s, also after a reset, until {@link #stopChaos}. */
  public void startChaos(long seed) {
    call("POST", "/chaos", Map.of("seed", seed));
  }

  public void startChaos(long seed, Duration interval) {
    call("POST", "/chaos", Map.of("seed", seed, "interval_ms", interval.toMillis()));
  }

  /** Waits until the cluster has recovered. */
  public ChaosStatus stopChaos() {
    return call("DELETE", "/chaos").as(ChaosStatus.class);
  }

  public ChaosStatus chaosStatus() {
    return call("GET", "/chaos").as(ChaosStatus.class);
  }

  public Reply call(String method, String path) {
    return call(method, path, Map.of());
  }

  /** Any operation of the HTTP API, by its path under /api and with its own field names. */
  public Reply call(String method, String path, Map<String, ?> fields) {
    return running().api().call(method, path, fields);
  }

  synchronized void start() {
    isStopped = false;
    running();
  }

  synchronized void stop() {
    isStopped = true;
    if (run != null) {
      run.process().stop();
      run = null;
    }
  }

  /** Starts it on first use, since Spring may ask for the address before JUnit's first callback. */
  private synchronized Run running() {
    if (isStopped) {
      throw new IllegalStateException(
          "The cluster has stopped. For it to outlive its tests, build it with keepRunning().");
    }
    if (run == null) {
      try {
        var process = new BrokerProcess(options);
        var api = new HttpApi(process);
        run = new Run(process, api, new Faults(api));
      } catch (IOException e) {
        throw new UncheckedIOException("Cannot start wirebroker: " + e, e);
      }
    }
    return run;
  }

  private void requireSchemaRegistry() {
    if (!options.hasSchemaRegistry()) {
      throw new IllegalStateException(
          "This cluster has no schema registry: build it with schemaRegistry().");
    }
  }

  private List<Position> send(String topic, List<NewRecord> records, Map<String, Object> others) {
    var fields = new HashMap<>(others);
    fields.put("records", records);
    return List.of(call("POST", recordsPath(topic), fields).as(Position[].class));
  }

  private List<TransactionEvent> endedTransactions(Map<String, ?> fields) {
    return List.of(call("GET", "/transactions/history", fields).as(TransactionEvent[].class));
  }

  private List<Member> waitForMembers(String group, Integer count, Duration timeout) {
    Reply reply = waitFor("/groups/wait-for-assignment", group, timeout, "members", count);
    return List.of(reply.as(Member[].class));
  }

  private Reply waitFor(String path, String group, Duration timeout, String field, Object value) {
    var fields = new HashMap<String, Object>(Map.of("group", group, "timeout_s", seconds(timeout)));
    fields.put(field, value);
    return call("POST", path, fields);
  }

  private static BigDecimal seconds(Duration duration) {
    return BigDecimal.valueOf(duration.toMillis(), 3);
  }

  private static String recordsPath(String topic) {
    return "/topics/" + HttpApi.escape(topic) + "/records";
  }
}
