// Only compiled: the declarations take right calls, and refuse wrong ones.
import { Cluster, ClusterError, useCluster, type Int64 } from "wirebroker-testing";

const kafka: Cluster = useCluster({
  brokers: 3,
  schemaRegistry: true,
  topics: { orders: 1 },
  seed: new URL("file:///a"),
});

await kafka.produce("orders", [{ value: { id: 7 }, key: Buffer.of(1), headers: [["a", null]] }]);
const [record] = await kafka.read("orders", { count: 1, timeoutMs: 100 });
export const offset: Int64 = record.offset;
export const text: string | undefined = record.value?.toString("utf8");
export const hits: number = await (await kafka.faults.add({ api: "*", drop: "request" })).hits();
export const { lag } = await kafka.call<{ lag: number }>("GET", "/groups/lag", { group: "g" });
export const codeOf = (error: unknown) => (error instanceof ClusterError ? error.code : null);

export const registryUrl: string = kafka.schemaRegistryUrl;
export const id: number = await kafka.registerSchema("v", {}, { schemaType: "JSON" });
await kafka.produce("orders", { value: {} }, { subject: "v", keySubject: "k", version: 1 });
export const schemaId: number | null | undefined = record.decodedKey?.schemaId;
await kafka.faults.add({ api: "SchemaRegistry", status: 503, method: "POST", path: "/subjects/*" });

await kafka.faults.add({ api: "Fetch", action: "rebalance", maxBytes: 1, applied: true });
await kafka.faults.add({ api: "*", delayMs: 1, after: 2, rate: 0.5, seed: 7n });
await kafka.startChaos({ seed: 7, intervalMs: 50 });
export const done: string[] = (await kafka.stopChaos()).events.map((each) => each.description);
export const finder: string = (await kafka.findings())[0].clientId;
export const owner: string | null = (await kafka.groupHistory("g"))[0].moved[0].toClientId;
export const fencer: string | null = (await kafka.transactionHistory())[0].fencedBy;
export const body: (item: string) => Promise<void> = kafka.underChaos((item: string) => item);

// @ts-expect-error There is no such action.
await kafka.faults.add({ api: "*", action: "restart" });
// @ts-expect-error The count is an option.
kafka.underChaos(() => {}, 20);
// @ts-expect-error A record may carry no schema id.
export const decoded: unknown = record.decoded.value;
// @ts-expect-error There is no such schema type.
await kafka.registerSchema("v", "", { schemaType: "XML" });
// @ts-expect-error An offset may be a bigint.
export const rounded: number = record.offset;
// @ts-expect-error A record needs a value.
await kafka.produce("orders", { key: "a" });
// @ts-expect-error There is no such drop.
await kafka.faults.add({ api: "*", drop: "both" });
