// One topic: its records, its partitions and its settings.

import { get, post, remove, topicPath } from "../api.js";
import { action, ask, field, numberOf, select } from "../dialogs.js";
import { h } from "../dom.js";
import { counted, exact } from "../format.js";
import * as parts from "../parts.js";
import { href } from "../routes.js";
import { Source } from "../sources.js";
import { produce } from "./produce.js";
import { recordsTab } from "./records.js";
import { health } from "./topics.js";

const { badge, button, card, crumbs, empty, heading, loaded, primary, table } = parts;
const TABS = { records: "Records", partitions: "Partitions", settings: "Settings" };

function moveLeader(name, { index, leader, isr }) {
  ask({
    title: `Move the leader of partition ${index}`,
    verb: "Move",
    fields: field(
      "To broker",
      select(
        "to",
        isr.filter((id) => id !== leader).map((id) => [id]),
      ),
    ),
    async submit({ to }) {
      const moved = await post(`${topicPath(name)}/partitions/${index}/move-leader`, {
        to: numberOf(to),
      });
      return `Broker ${moved.leader} leads partition ${index}`;
    },
  });
}

function replicaChips({ leader, replicas, isr }) {
  return replicas.map((id) => {
    const follows = isr.includes(id) ? ["", "in sync"] : ["out", "out of sync"];
    const [kind, role] = id === leader ? ["leader", "leader"] : follows;
    return h("span.chip", { class: kind, title: `Broker ${id}: ${role}` }, id);
  });
}

function partitionsTab(name, topic) {
  const columns = [
    [
      "Partition",
      ({ index }) => h("a.name", { href: href("topics", name, { partition: index }) }, index),
    ],
    ["Leader", ({ leader }) => (leader === null ? "none" : `Broker ${leader}`)],
    ["Replicas", replicaChips],
    ["ISR", ({ isr }) => isr.join(", ")],
    ["Start", (each) => exact(each.start_offset), "number"],
    ["End", (each) => exact(each.end_offset), "number"],
    ["State", (each) => health([each]), "last"],
    [
      "",
      (each) => each.isr.length > 1 && button("Move leader", () => moveLeader(name, each)),
      "last",
    ],
  ];
  const list = ({ partitions }) => table(columns, partitions, (each) => each.index);
  return { sources: [], draw: () => card(null, loaded({ value: topic.value }, list)) };
}

function settingsTab(name) {
  const config = new Source(() => get(`${topicPath(name)}/config`));
  const columns = [
    ["Setting", ([key]) => key, "mono"],
    ["Value", ([, { value }]) => value ?? h("span.absent", "null"), "mono"],
    ["", ([, setting]) => !setting.is_default && badge("set on this topic", "accent"), "last"],
  ];
  const ownFirst = (all) => Object.entries(all).sort(([, a], [, b]) => a.is_default - b.is_default);
  const list = (all) => table(columns, ownFirst(all), ([key]) => key);
  return { sources: [config], draw: () => card(null, loaded(config, list)) };
}

function deleteTopic(name) {
  ask({
    title: `Delete ${name}?`,
    note: "All its records go with it.",
    verb: "Delete",
    isHarmful: true,
    async submit() {
      await remove(topicPath(name));
      location.hash = href("topics");
      return `Deleted ${name}`;
    },
  });
}

let latest; // Outlives a change of tab or page, so that the heading does not blink.

export function topicPage({ name, query }) {
  if (latest?.name !== name) latest = { name, topic: new Source(() => get(topicPath(name))) };
  const { topic } = latest;
  const tabName = Object.hasOwn(TABS, query.tab) ? query.tab : "records";
  const open = { records: recordsTab, partitions: partitionsTab, settings: settingsTab }[tabName];
  const tab = open(name, topic, query);
  const actionButton = (label, verb, done) =>
    button(
      label,
      action(async () => {
        await post(`${topicPath(name)}/${verb}`);
        tab.restart?.();
        return `${done} ${name}`;
      }),
    );
  const tools = [
    actionButton("Roll", "roll", "Rolled"),
    actionButton("Compact", "compact", "Compacted"),
    button("Delete", () => deleteTopic(name)),
    primary("Produce", () => produce(name, topic.value?.partitions ?? [], tab.restart)),
  ];
  const summary = ({ partitions }) => [
    `${counted(partitions.length, "partition")}, ${counted(partitions[0].replicas.length, "replica")}`,
    health(partitions),
  ];
  const tabLink = ([tab, label]) =>
    h(
      "a",
      { href: href("topics", name, { tab }), "aria-current": tab === tabName && "page" },
      label,
    );

  const draw = () => {
    const title = crumbs("topics", "Topics", name);
    if (topic.error?.code === "UNKNOWN_TOPIC_OR_PARTITION") {
      return [heading(title), card(null, empty("topics", "No such topic", topic.error.message))];
    }
    return [
      heading(title, topic.value && summary(topic.value), tools),
      h("nav.tabs", Object.entries(TABS).map(tabLink)),
      topic.error && loaded(topic, () => null),
      tab.draw(),
    ];
  };
  return { sources: [topic, ...tab.sources], draw };
}
