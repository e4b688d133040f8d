"use strict";

const { useCluster } = require("wirebroker-testing");
const { openShop } = require("../shop");

const kafka = useCluster({ topics: { orders: 3, invoices: 1 } });
let shop;

beforeEach(async () => {
  shop = await openShop(kafka.bootstrapAddresses);
});
afterEach(() => shop?.close());

test("a running consumer bills a new order", async () => {
  await shop.startBilling();
  await kafka.waitForAssignment("billing");

  await kafka.produce("orders", { key: "ada", value: "tea" });

  const [invoice] = await kafka.read("invoices", { count: 1 });
  expect(invoice.value.toString()).toBe("1 x tea");
});

test("an order is sent again after a change of leader", async () => {
  const fault = await kafka.faults.add({
    api: "Produce",
    error: "NOT_LEADER_OR_FOLLOWER",
    times: 1,
  });

  await shop.placeOrder("ada", "tea");

  expect(await fault.hits()).toBe(1);
  expect(await kafka.read("orders")).toHaveLength(1);
});

// Without `idempotent`, the first schedule fails it.
test(
  "an order is stored once under chaos",
  kafka.underChaos(
    async () => {
      const own = await openShop(kafka.bootstrapAddresses, { idempotent: true });
      await own.placeOrder("ada", "tea").finally(own.close);

      expect(await kafka.read("orders")).toHaveLength(1);
    },
    { schedules: 1 },
  ),
);
