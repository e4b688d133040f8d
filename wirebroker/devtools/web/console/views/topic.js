// One topic: its records, its partitions and its settings.

import { actionButton } from "../actions.js";
import { post, topicPath } from "../api.js";
import { h } from "../dom.js";
import { counted } from "../format.js";
import * as parts from "../parts.js";
import { href } from "../routes.js";
import { BrokerSource, polled } from "../sources.js";
import { numberColumn, table } from "../table.js";
import { produce } from "./produce.js";
import { recordsTab } from "./records.js";
import {
  addPartitions,
  deleteRecords,
  deleteTopic,
  editSetting,
  moveLeader,
} from "./topic_forms.js";
import { health } from "./topics.js";

const { badge, button, card, crumbs, empty, filterBox, heading, holds, loaded, primary } = parts;
const TABS = { records: "Records", partitions: "Partitions", settings: "Settings" };

function replicaChips({ leader, replicas, isr }) {
  return replicas.map((id) => {
    const follows = isr.includes(id) ? ["", "in sync"] : ["out", "out of sync"];
    const [kind, role] = id === leader ? ["leader", "leader"] : follows;
    return h("span.chip", { class: kind, title: `Broker ${id}: ${role}` }, id);
  });
}

function partitionsTab(name, topic) {
  const link = ({ index }) =>
    h("a.name", { href: href("topics", name, { partition: index }) }, index);
  const move = (each) => each.isr.length > 1 && button("Move leader", () => moveLeader(name, each));
  const columns = [
    ["Partition", link],
    ["Leader", ({ leader }) => (leader === null ? "none" : `Broker ${leader}`)],
    ["Replicas", replicaChips],
    ["ISR", ({ isr }) => isr.join(", ")],
    numberColumn("Start", (each) => each.start_offset),
    numberColumn("End", (each) => each.end_offset),
    ["State", (each) => health([each]), "last"],
    ["", move, "last"],
  ];
  const list = ({ partitions }) => table(columns, partitions, (each) => each.index);
  const draw = () => [
    h(
      "div.actions",
      button("Add partitions", () => addPartitions(topic.value)),
    ),
    card(null, loaded(topic, list)),
  ];
  return { sources: [], draw };
}

function settingsTab(name, topic, query) {
  const toDefault = (key) =>
    actionButton("Use the default", `setting ${name} ${key}`, async () => {
      await post(`${topicPath(name)}/alter`, { delete_config: [key] });
      return `${key} has its default again`;
    });
  const buttons = ([key, setting]) =>
    h(
      "div.actions",
      !setting.is_default && !topic.value.is_internal && toDefault(key),
      button("Edit", () => editSetting(topic.value, key, setting), { "data-key": "edit" }),
    );
  const columns = [
    ["Setting", ([key]) => key, "mono"],
    ["Value", ([, { value }]) => value ?? h("span.absent", "null"), "mono"],
    ["Source", ([, each]) => !each.is_default && badge("set on this topic", "accent"), "last"],
    ["", buttons, "last"],
  ];
  const list = (all) => {
    const shown = Object.entries(all).filter(([key]) => holds(key, query.filter));
    if (!shown.length) return empty("search", "No setting matches", "Try fewer letters.");
    const ownFirst = shown.sort(([, a], [, b]) => a.is_default - b.is_default);
    return table(columns, ownFirst, ([key]) => key);
  };
  const draw = () => [
    h("div.actions", filterBox(query, "Filter by name")),
    card(null, loaded(latest.config, list)),
  ];
  return { sources: [latest.config], draw };
}

let latest; // Outlives a change of tab or page, so that the heading does not blink.

export function topicPage({ name, query }, isSamePage) {
  if (!isSamePage) {
    const source = (path) => new BrokerSource(polled(path));
    latest = { topic: source(topicPath(name)), config: source(`${topicPath(name)}/config`) };
  }
  const { topic } = latest;
  const tabName = Object.hasOwn(TABS, query.tab) ? query.tab : "records";
  const open = { records: recordsTab, partitions: partitionsTab, settings: settingsTab }[tabName];
  const tab = open(name, topic, query);
  const order = (label, verb, done) =>
    actionButton(label, `topic ${name}`, async () => {
      await post(`${topicPath(name)}/${verb}`);
      tab.restart?.();
      return `${done} ${name}`;
    });
  const tools = (described) => [
    order("Roll", "roll", "Rolled"),
    order("Compact", "compact", "Compacted"),
    button("Delete records", () => deleteRecords(described, tab.restart)),
    button("Delete", () => deleteTopic(described)),
    primary("Produce", () => produce(described, query.live ? undefined : tab.restart)),
  ];
  const summary = ({ partitions, is_internal: isInternal }) => [
    `${counted(partitions.length, "partition")}, ${counted(partitions[0].replicas.length, "replica")}`,
    isInternal && badge("internal"),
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
    if (!topic.value) return [heading(title), card(null, loaded(topic))];
    return [
      heading(title, summary(topic.value), tools(topic.value)),
      h("nav.tabs", Object.entries(TABS).map(tabLink)),
      tab.draw(),
    ];
  };
  return { sources: [topic, ...tab.sources], draw };
}
