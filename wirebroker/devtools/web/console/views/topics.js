// The list of topics.

import { get, post, save } from "../api.js";
import { ask, field, input, lines, numberOf, pairsOf, whole } from "../dialogs.js";
import { bytes, counted, sum, total } from "../format.js";
import * as parts from "../parts.js";
import { href } from "../routes.js";
import { topics } from "../sources.js";
import { numberColumn, table } from "../table.js";

const { badge, button, card, empty, filterBox, heading, holds, loaded, primary, toggle } = parts;

export const isOffline = (partition) => partition.leader === null;
export const isUnderReplicated = (each) =>
  !isOffline(each) && each.isr.length < each.replicas.length;

function span({ start_offset: start, end_offset: end }) {
  return start === null || end === null ? null : BigInt(end) - BigInt(start);
}

export function health(partitions) {
  const leaderless = partitions.filter(isOffline).length;
  const short = partitions.filter(isUnderReplicated).length;
  const some = (count) => (partitions.length > 1 ? `${count} ` : "");
  if (leaderless) return badge(`${some(leaderless)}offline`, "bad");
  return short ? badge(`${some(short)}under-replicated`, "warn") : badge("in sync", "good");
}

function newTopic() {
  const byDefault = { min: 1, placeholder: "The broker's default" };
  ask({
    title: "New topic",
    verb: "Create",
    fields: [
      field("Name", input("name", { required: true }), "full"),
      field("Partitions", whole("partitions", byDefault)),
      field("Replication factor", whole("replicas", byDefault)),
      field("Settings", lines("config", { placeholder: "cleanup.policy=compact" }), "full"),
    ],
    async submit({ name, partitions, replicas, config }) {
      await post("topics", {
        name: name.trim(),
        partitions: numberOf(partitions),
        replication_factor: numberOf(replicas),
        config: Object.fromEntries(pairsOf(config, "Settings")),
      });
      location.hash = href("topics", name.trim());
      return `Created ${name.trim()}`;
    },
  });
}

function saveSnapshot() {
  const placeholder = "All; or names with commas between, where * is any text";
  ask({
    title: "Save a snapshot",
    note: "One file with topics, configs, records and offsets, for wirebroker serve --snapshot.",
    verb: "Download",
    cancelled: "Cancelled",
    fields: field("Topics", input("topics", { placeholder }), "full"),
    async submit(typed, signal) {
      const file = await get("snapshot", typed, signal);
      save(file, "wirebroker.snapshot");
      return `Saved a snapshot of ${bytes(file.size)}`;
    },
  });
}

const COLUMNS = [
  ["Topic", (topic) => [parts.topicLink(topic.name), topic.is_internal && badge("internal")]],
  numberColumn("Partitions", (topic) => topic.partitions.length),
  numberColumn("Replicas", (topic) => topic.partitions[0]?.replicas.length ?? null),
  [
    "Offsets held",
    ({ partitions }) => total(partitions.map(span)),
    "number",
    ({ partitions }) => sum(partitions, span),
  ],
  ["State", (topic) => health(topic.partitions), "last"],
];

export function topicsPage({ query }) {
  const list = (all) => {
    const shown = all.filter(
      (topic) => (query.internal || !topic.is_internal) && holds(topic.name, query.filter),
    );
    if (shown.length) return table(COLUMNS, shown, (topic) => topic.name);
    if (query.filter) return empty("search", "No topic matches", "Try fewer letters.");
    return empty("topics", "No topics yet", "Create one here, or produce to it from a client.");
  };
  const count = () => counted(topics.value.filter((topic) => !topic.is_internal).length, "topic");
  const draw = () => [
    heading(
      "Topics",
      topics.value && count(),
      filterBox(query, "Filter by name"),
      toggle("internal", "Internal", Boolean(query.internal)),
      button("Snapshot", saveSnapshot),
      primary("New topic", newTopic),
    ),
    card(null, loaded(topics, list)),
  ];
  return { sources: [topics], draw };
}
