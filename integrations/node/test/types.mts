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
