// The brokers, and what can be done to one or to all.

import { post } from "../api.js";
import { action, ask, field, select, whole } from "../dialogs.js";
import { h } from "../dom.js";
import { duration, exact } from "../format.js";
import { badge, button, card, heading, loaded } from "../parts.js";
import { cluster, topics } from "../sources.js";

const UNITS = [
  [1000, "seconds"],
  [60_000, "minutes"],
  [3_600_000, "hours"],
  [86_400_000, "days"],
];

export const isWell = (broker) => broker.state === "running";

function brokerCard(broker) {
  const { id, state } = broker;
  const order = (label, verb, done, fields) =>
    button(
      label,
      action(async () => {
        await post(`brokers/${id}/${verb}`, fields);
        return `Broker ${id} ${done}`;
      }),
    );
  const partitions = topics.value?.flatMap((topic) => topic.partitions);
  const count = (test) => exact(partitions?.filter(test).length ?? null);
  const facts = [
    ["Leads", count((each) => each.leader === id)],
    ["Replicas", count((each) => each.replicas.includes(id))],
    ["In sync", count((each) => each.isr.includes(id))],
  ];
  return h(
    "section.card.broker",
    { "aria-label": `Broker ${id}` },
    h(
      "header",
      h("h2", `Broker ${id}`),
      h(
        "div.actions",
        broker.is_controller && badge("controller", "accent"),
        badge(state, { running: "good", stopped: "bad" }[state] ?? "warn"),
      ),
    ),
    h("code", broker.address),
    h(
      "dl.facts",
      facts.map(([label, value]) => h("div", h("dt", label), h("dd", value))),
    ),
    h(
      "footer",
      h(
        "div.actions",
        state === "stopped"
          ? order("Start", "start", "has started")
          : [
              order("Stop", "stop", "has stopped"),
              isWell(broker)
                ? order("Cut off", "cut-off", "is cut off from the others")
                : order("Reconnect", "reconnect", "is connected again"),
            ],
      ),
    ),
  );
}

function advanceClock() {
  ask({
    title: "Advance the clock",
    note: "Retention and timeouts act as if this much time had passed. Only a reset sets it back.",
    verb: "Advance",
    fields: [
      field("Amount", whole("amount", { min: 1, value: 1, required: true })),
      field("Unit", select("unit", UNITS, 3_600_000)),
    ],
    async submit({ amount, unit }) {
      await post("cluster/advance-clock", { ms: amount * unit });
      return `The clock moved on by ${duration(amount * unit)}`;
    },
  });
}

function confirmed(verb, note, done, isHarmful) {
  const submit = async () => {
    await post(`cluster/${verb.toLowerCase()}`);
    return done;
  };
  return button(verb, () => ask({ title: `${verb} the cluster?`, note, verb, isHarmful, submit }));
}

export function brokersPage() {
  const draw = () => [
    heading(
      "Brokers",
      "Stop one, or cut it off from the others, and see how your clients cope.",
      button("Advance the clock", advanceClock),
      confirmed("Restart", "Every broker stops, and starts on the same data.", "Restarted"),
      confirmed(
        "Reset",
        "All topics, records, offsets and faults are lost, and the seed is applied again.",
        "Reset",
        true,
      ),
    ),
    cluster.value
      ? loaded(cluster, ({ brokers }) => h("div.tiles", brokers.map(brokerCard)))
      : card(null, loaded(cluster)),
  ];
  return { sources: [topics], draw };
}
