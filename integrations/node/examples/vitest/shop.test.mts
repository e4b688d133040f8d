import { afterAll, afterEach, beforeAll, beforeEach, expect, test, vi } from "vitest";
import { useCluster } from "wirebroker-testing";
import { openShop } from "../shop.js";

// Longer than a wait's 10 s, so that a failure says what was missing.
vi.setConfig({ testTimeout: 30_000 });

const kafka = useCluster(
  { topics: { orders: 3, invoices: 1 } },
  { beforeAll, beforeEach, afterAll },
);
let shop: Awaited<ReturnType<typeof openShop>>;

beforeEach(async () => {
  shop = await openShop(kafka.bootstrapAddresses);
});
afterEach(() => shop?.close());

test("each order is billed", async () => {
  await kafka.produce("orders", { key: "ada", value: "tea" });

  await shop.startBilling();
  await kafka.waitForGroup("billing");

  const invoices = await kafka.read("invoices");
  expect(invoices.map(({ key, value }) => `${key}: ${value}`)).toEqual(["ada: 1 x tea"]);
});

test("a lost reply stores the order twice, since the producer is not idempotent", async () => {
  const fault = await kafka.faults.add({ api: "Produce", drop: "response", times: 1 });

  await shop.placeOrder("ada", "tea");

  expect(await fault.hits()).toBe(1);
  expect(await kafka.read("orders")).toHaveLength(2);
});
