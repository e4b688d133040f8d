// The brokers, and what can be done to one or to all.

import { actionButton } from "../actions.js";
import { post } from "../api.js";
import { ask, checkbox, field, select, whole } from "../dialogs.js";
import { h } from "../dom.js";
import { duration, exact, NONE } from "../format.js";
import { badge, button, card, heading, loaded } from "../parts.js";
import { cluster, topics } from "../sources.js";

const UNITS = [
  [1000, "seconds"],
  [60_000, "minutes"],
  [3_600_000, "hours"],
  [86_400_000, "days"],
];

const isWell = (broker) => broker.state === "running";

export const brokersDown = ({ brokers, remote_brokers: remote }) =>
  brokers.filter((each) => !isWell(each)).length + remote.filter((each) => !each.is_live).length;

function facts(id) {
  const count = (test, isInternal) =>
    topics.value
      .filter((topic) => topic.is_internal === isInternal)
      .flatMap((topic) => topic.partitions)
      .filter(test).length;
  const fact = (label, test) => {
    const internal = topics.value && count(test, true);
    return h(
      "div",
      h("dt", label),
      h("dd", topics.value ? exact(count(test, false)) : NONE),
      internal > 0 && h("dd.more", `+ ${exact(internal)} internal`),
    );
  };
  return h(
    "dl.facts",
    fact("Leads", (each) => each.leader === id),
    fact("Replicas", (each) => each.replicas.includes(id)),
    fact("In sync", (each) => each.leader !== null && each.isr.includes(id)),
  );
}

function tile(id, badges, address, footer) {
  return h(
    "section.card.broker",
    { "aria-label": `Broker ${id}` },
    h("header", h("h2", `Broker ${id}`), h("div.actions", badges)),
    h("code", address),
    facts(id),
    h("footer", footer),
  );
}

function localTile(broker) {
  const { id, state } = broker;
  const order = (label, verb, done) =>
    actionButton(label, `broker ${id}`, async () => {
      await post(`brokers/${id}/${verb}`);
      return `Broker ${id} ${done}`;
    });
  const link = isWell(broker)
    ? order("Cut off", "cut-off", "is cut off from the others")
    : order("Reconnect", "reconnect", "is connected again");
  const orders =
    state === "stopped"
      ? order("Start", "start", "has started")
      : [order("Stop", "stop", "has stopped"), !cluster.value.is_on_zookeeper && link];
  const badges = [
    broker.is_controller && badge("controller", "accent"),
    badge(state, { running: "good", stopped: "bad" }[state] ?? "warn"),
  ];
  return tile(id, badges, broker.address, h("div.actions", orders));
}

const remoteTile = ({ id, is_live: isLive }) =>
  tile(id, isLive ? badge("running", "good") : badge("fenced", "bad"), NONE, "In another process");

function advanceClock() {
  ask({
    title: "Advance the clock",
    note: "Retention and timeouts act as if this much time had passed. Only a reset sets it back.",
    verb: "Advance",
    fields: [
      field("Amount", whole("amount", { min: 1, value: 1, required: true })),
      field("Unit", select("unit", UNITS, 3_600_000)),
      checkbox("keepSessions", "Keep the sessions of group members"),
    ],
    async submit({ amount, unit, keepSessions }) {
      const fields = { ms: amount * unit, keep_sessions: Boolean(keepSessions) };
      await post("cluster/advance-clock", fields);
      return `The clock moved on by ${duration(amount * unit)}`;
    },
  });
}

function restart() {
  ask({
    title: "Restart the cluster?",
    note: "Every broker stops, and starts on the same data.",
    verb: "Restart",
    submit: () => post("cluster/restart").then(() => "Restarted"),
  });
}

function reset() {
  ask({
    title: "Reset the cluster?",
    note: "All topics, records, offsets and faults are lost, and the seed is applied again.",
    verb: "Reset",
    isHarmful: true,
    cancelled: "Cancelled, unless it had begun to delete: then it goes on to its end.",
    submit: (_, signal) =>
      post("cluster/reset", { cancel_on_disconnect: true }, signal).then(() => "Reset"),
  });
}

export function brokersPage() {
  const tiles = ({ brokers, remote_brokers: remote }) =>
    h("div.tiles", brokers.map(localTile), remote.map(remoteTile));
  const draw = () => [
    heading(
      "Brokers",
      "Stop one, or cut it off from the others, and see how your clients cope.",
      button("Advance the clock", advanceClock),
      button("Restart", restart),
      !cluster.value?.is_on_zookeeper && button("Reset", reset),
    ),
    cluster.value ? loaded(cluster, tiles) : card(null, loaded(cluster)),
  ];
  return { sources: [topics], draw };
}
