/// <reference types="node" />

/** A number, or a bigint where it is beyond 2^53. */
export type Int64 = number | bigint;

export type Settings = Record<string, string | number | bigint | boolean>;

/** Bytes and null go as they are, text as UTF-8, and anything else as JSON. */
export type Data =
  ArrayBufferView | ArrayBuffer | string | number | bigint | boolean | object | null;

export interface ClusterOptions {
  /** The `wirebroker` program. By default it is WIREBROKER_COMMAND, or else found on PATH. */
  command?: string | URL;
  /** 1 to 16, numbered from 1. Topics get up to three replicas. */
  brokers?: number;
  /** Each name with its partition count. They exist again after each reset. */
  topics?: Record<string, number>;
  /** Broker settings, under Kafka's names. An unknown one is refused. */
  settings?: Settings;
  /** A seed file, applied again at each reset. */
  seed?: string | URL;
  /** A snapshot file, loaded before the seed. */
  snapshot?: string | URL;
  /** Also runs a schema registry, which is reset with the cluster. */
  schemaRegistry?: boolean;
}

export interface NewRecord {
  value: Data;
  key?: Data;
  headers?: Record<string, Data> | Iterable<readonly [string, Data]>;
  partition?: number;
  /** In milliseconds since 1970. */
  timestamp?: Int64;
}

export interface ProduceOptions {
  /** A key picks the partition as Java and KafkaJS do, or with "crc32" as librdkafka does. */
  partitioner?: "murmur2" | "crc32";
  /** Each value is JSON, and is encoded under this subject's latest schema. */
  subject?: string;
  /** The same for keys. */
  keySubject?: string;
  /** Of `subject`, in place of the latest. */
  version?: number;
  /** One of the messages in the Protobuf schema of `subject`, in place of the first. */
  message?: string;
}

export type SchemaType = "AVRO" | "PROTOBUF" | "JSON";

export interface SchemaOptions {
  /** By default it follows from the text. */
  schemaType?: SchemaType;
  /** Each name that the schema imports, with its subject or "subject:version". */
  references?: Record<string, string>;
}

/** A key or value in the schema registry's wire format. */
export interface Decoded {
  /** As JSON, in which an integer beyond 2^53 is a bigint. It is null if there is an `error`. */
  value: unknown;
  subject: string | null;
  version: number | null;
  schemaId: number | null;
  schemaType: SchemaType | null;
  /** Why it could not be decoded. */
  error: string | null;
}

export interface Position {
  topic: string;
  partition: number;
  offset: Int64;
}

export interface StoredRecord extends Position {
  timestamp: Int64;
  key: Buffer | null;
  value: Buffer | null;
  headers: [name: string, value: Buffer | null][];
  state: "committed" | "aborted" | "open";
  /** With a schema registry, if the value carries a schema id. */
  decoded?: Decoded;
  decodedKey?: Decoded;
}

export interface Member {
  id: string;
  clientId: string;
  host: string;
  assignment: { topic: string; partition: number }[];
}

export interface WaitOptions {
  /** 10,000 by default, and 120,000 at most. */
  timeoutMs?: number;
}

export interface ReadOptions extends WaitOptions {
  /** Wait until there are at least this many. */
  count?: number;
  partition?: number;
  /** With false, the records of aborted and open transactions come too. */
  committed?: boolean;
  /** Milliseconds since 1970, a time with its zone, or an age such as "15m". */
  since?: number | string;
}

export interface FaultSpec {
  /** A name such as "Produce", "*" for any of Kafka's, or "SchemaRegistry". */
  api: string;
  /** The reply has this error, such as "NOT_COORDINATOR". By default the request is not applied. */
  error?: string;
  delayMs?: number;
  /** The connection closes: before the request is applied, or after. */
  drop?: "request" | "response";
  action?: "move-leader" | "move-coordinator" | "rolling-restart" | "rebalance" | "evict-member";
  /** For "Fetch": the reply is cut to this size, or to one batch. */
  maxBytes?: number;
  /** The request takes effect before the error, the delay or the action. */
  applied?: boolean;
  /** It lets this many matching requests through first. */
  after?: number;
  /** It hits this share of the matching requests: above 0, and up to 1. */
  rate?: number;
  /** Decides which requests the rate picks. */
  seed?: Int64;
  /** It applies to this many requests; otherwise to all, until it is removed. */
  times?: number;
  topic?: string;
  partition?: number;
  group?: string;
  clientId?: string;
  broker?: number;
  /** For "SchemaRegistry": the reply has this HTTP status, and the request is not applied. */
  status?: number;
  /** For "SchemaRegistry": only requests with this method. */
  method?: "GET" | "POST" | "PUT" | "DELETE";
  /** For "SchemaRegistry": only requests whose path matches. In the pattern, * is any text. */
  path?: string;
}

export interface Fault {
  readonly id: number;
  /** Why it may never match, as of when it was added. */
  readonly warnings: readonly string[];
  /** How many requests it has matched. It keeps the count once it is removed. */
  hits(): Promise<number>;
  remove(): Promise<void>;
}

export interface Faults {
  add(spec: FaultSpec): Promise<Fault>;
  clear(): Promise<void>;
}

/** Something in a client's traffic that will hurt in production. */
export interface Finding {
  code: string;
  clientId: string;
  /** The evidence, the harm, and what fixes it. */
  message: string;
}

/** One cause of a rebalance. Those of one rebalance share its `members` and `moved`. */
export interface GroupEvent {
  group: string;
  kind: "classic" | "consumer" | "share" | "streams";
  /** Or the group epoch, that it led to. */
  generation: number;
  timeMs: number;
  /** Such as "joined", "left" or "session expired". */
  reason: string;
  /** Null if no member caused it. */
  clientId: string | null;
  memberId: string | null;
  /** Such as the client's own reason. */
  detail: string | null;
  /** Until the group was stable. Null while it is not. */
  durationMs: number | null;
  members: number | null;
  /** The first 50. A client id is null where no member had the partition. */
  moved: {
    topic: string;
    partition: number;
    fromClientId: string | null;
    toClientId: string | null;
  }[];
  movedCount: number;
}

/** The end of a transaction. */
export interface TransactionEvent {
  transactionalId: string;
  timeMs: number;
  outcome: "committed" | "aborted" | "timed out" | "fenced";
  clientId: string | null;
  /** The client id of the producer that fenced it. */
  fencedBy: string | null;
  durationMs: number;
  /** The first 20. */
  partitions: { topic: string; partition: number }[];
}

export interface ChaosStatus {
  isOn: boolean;
  /** This and the interval are null unless it is running continuously. */
  seed: Int64 | null;
  intervalMs: number | null;
  /** The last thousand. `fault` is an id, which the request log has too. */
  events: { timeMs: number; clientId: string; description: string; fault: number }[];
}

export interface ChaosTestOptions {
  /** From 1 to 1,000, and 20 by default. Their seeds count from 1. */
  schedules?: number;
  /** For each run, and 30,000 by default. The runner's own timeout must cover all the runs. */
  runTimeoutMs?: number;
}

/** A refusal by the broker, or a wait that timed out. */
export class ClusterError extends Error {
  private constructor();
  /** Kafka's name for it where there is one, such as "TOPIC_ALREADY_EXISTS". */
  readonly code: string;
  /** The HTTP status. */
  readonly status: number;
}

/** Brokers in a child process, on free ports of loopback. */
export class Cluster {
  constructor(options?: ClusterOptions);

  start(): Promise<void>;
  /** Ends the process, which removes its data. */
  stop(): Promise<void>;

  /** The brokers' addresses, with commas between. */
  readonly bootstrapServers: string;
  /** The same as a list, as KafkaJS takes them. */
  readonly bootstrapAddresses: string[];
  /** Throws without the `schemaRegistry` option. */
  readonly schemaRegistryUrl: string;
  readonly httpUrl: string;
  /** The HTTP API's bearer token, which is also the console's password. */
  readonly httpToken: string;
  /** What the process has logged so far. */
  readonly log: string;
  readonly faults: Faults;

  /** Back to the first topics and seed, with every broker up, and no faults or offsets. */
  reset(): Promise<void>;
  createTopic(
    name: string,
    options?: { partitions?: number; replicationFactor?: number; config?: Settings },
  ): Promise<void>;
  produce(
    topic: string,
    records: NewRecord | readonly NewRecord[],
    options?: ProduceOptions,
  ): Promise<Position[]>;
  /** Resolves to its id. The schema is text, a Buffer of UTF-8, or an object that goes as JSON. */
  registerSchema(
    subject: string,
    schema: string | object,
    options?: SchemaOptions,
  ): Promise<number>;
  /** Every record, by partition and then by offset. */
  read(topic: string, options?: ReadOptions): Promise<StoredRecord[]>;
  /** Waits until the group has committed past every record of `topics`, or of all that it reads. */
  waitForGroup(group: string, options?: WaitOptions & { topics?: string[] }): Promise<void>;
  /** Waits until the group is stable and has partitions, with exactly `members` if given. */
  waitForAssignment(group: string, options?: WaitOptions & { members?: number }): Promise<Member[]>;
  /** How many offsets the group has yet to read, in all. */
  lag(group: string): Promise<Int64>;
  /** A controlled shutdown. With `handOver: false`, it stops while it still leads. */
  stopBroker(id: number, options?: { handOver?: boolean }): Promise<void>;
  startBroker(id: number): Promise<void>;
  /** What clients' traffic since the last reset shows that will hurt in production, worst first. */
  findings(): Promise<Finding[]>;
  /** The causes of a group's recent rebalances, or of every group's, oldest first. */
  groupHistory(group?: string): Promise<GroupEvent[]>;
  /** How the last thousand transactions ended, oldest first. */
  transactionHistory(transactionalId?: string): Promise<TransactionEvent[]>;
  /** Causes a fault about every `intervalMs` (2,000), also after a reset, until it is stopped. */
  startChaos(options?: { seed?: Int64; intervalMs?: number }): Promise<void>;
  /** Waits until the cluster has recovered. */
  stopChaos(): Promise<ChaosStatus>;
  chaosStatus(): Promise<ChaosStatus>;
  /**
   * Makes a test's body that runs `body` calmly, and then under schedules of faults that are aimed
   * at the calm run's requests, until one fails it. A reset comes before each run, but the runner's
   * hooks do not, so `body` opens and closes its own clients.
   *
   * With WIREBROKER_CHAOS_SEED set, only that schedule follows the calm run.
   */
  underChaos<Args extends unknown[]>(
    body: (...args: Args) => unknown,
    options?: ChaosTestOptions,
  ): (...args: Args) => Promise<void>;
  /**
   * Any operation of the HTTP API, by its path under /api and with its own field names.
   * Resolves to the reply's JSON, to a Buffer for a file, or to undefined for no content.
   */
  call<T = unknown>(
    method: "GET" | "POST" | "DELETE",
    path: string,
    fields?: Record<string, unknown>,
  ): Promise<T>;
}

type Hook = (action: () => Promise<void>, timeoutMs: number) => unknown;

/**
 * A cluster that starts before the tests of this file or `describe` block, is reset before each,
 * and stops after them. Pass the hooks unless they are global, as they are in jest.
 */
export function useCluster(
  options?: ClusterOptions,
  hooks?: { beforeAll: Hook; beforeEach: Hook; afterAll: Hook },
): Cluster;

export {};
