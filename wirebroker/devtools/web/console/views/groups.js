// Groups, their members, and how far behind they are.

import { post, remove } from "../api.js";
import { chart } from "../chart.js";
import { action, ask } from "../dialogs.js";
import { h } from "../dom.js";
import { counted, exact, lessThan, rough, words } from "../format.js";
import * as parts from "../parts.js";
import { href } from "../routes.js";
import { groups, lagHistory } from "../sources.js";

const { badge, button, card, empty, heading, holds, loaded, table, topicLink } = parts;
const CHARTED_GROUPS = 4;
const STATE_TONES = { Stable: "good", Empty: "", Dead: "bad" };

const stateBadge = ({ state }) => badge(words(state), STATE_TONES[state] ?? "warn");
const noGroups = () =>
  empty("groups", "No groups yet", "One appears when a consumer joins or commits.");

export function lagChart(all) {
  if (!all.length) return noGroups();
  const furthest = all.toSorted((a, b) => lessThan(b.lag, a.lag)).slice(0, CHARTED_GROUPS);
  const series = all
    .filter((group) => furthest.includes(group))
    .map(({ id }) => ({
      label: id,
      values: lagHistory.map(({ lags }) => lags.get(id) ?? null),
    }));
  return chart(
    "Consumer lag",
    lagHistory.map(({ time }) => time),
    series,
    rough,
  );
}

function lagColumn(rows) {
  const max = rows.reduce((most, row) => Math.max(most, Number(row.lag)), 1);
  const bar = (lag) => h("progress", { max, value: Number(lag), "aria-hidden": "true" });
  return ["Lag", ({ lag }) => [h("span", exact(lag)), bar(lag)], "number lag"];
}

export function groupsPage({ query }) {
  const topicsOf = (group) => [...new Set(group.offsets.map((each) => each.topic))];
  const list = (all) => {
    const shown = all.filter((group) => holds(group.id, query.filter));
    if (!all.length) return noGroups();
    if (!shown.length) return empty("search", "No group matches", "Try fewer letters.");
    const columns = [
      ["Group", (group) => parts.groupLink(group.id)],
      ["Kind", (group) => group.kind, "dim"],
      ["State", stateBadge],
      ["Topics", (group) => topicsOf(group).join(", ")],
      ["Members", (group) => group.members.length, "number"],
      lagColumn(shown),
    ];
    return table(columns, shown, (group) => group.id);
  };
  const draw = () => [
    heading(
      "Groups",
      groups.value && counted(groups.value.length, "group"),
      parts.filterBox(query, "Filter by name"),
    ),
    card(null, loaded(groups, list)),
    groups.value?.length > 0 && card("Consumer lag", lagChart(groups.value)),
  ];
  return { sources: [groups], draw };
}

function memberTable({ members }) {
  if (!members.length) return empty("groups", "No members", "Its offsets are kept all the same.");
  const columns = [
    ["Client", (member) => member.client_id],
    ["Member", (member) => member.id, "mono dim"],
    ["Host", (member) => member.host, "mono"],
    ["Assigned", (member) => parts.places(member.assignment)],
  ];
  return table(columns, members, (member) => member.id);
}

function offsetTable({ offsets }) {
  if (!offsets.length) return empty("topics", "No offsets", "Nothing is assigned or committed.");
  const unread = ({ partition, committed }) => ({ partition, offset: committed, order: "oldest" });
  const columns = [
    ["Topic", (each) => topicLink(each.topic, unread(each))],
    ["Partition", (each) => h("span.chip", each.partition)],
    ["Committed", (each) => exact(each.committed), "number"],
    ["End", (each) => exact(each.end), "number"],
    lagColumn(offsets),
  ];
  return table(columns, offsets, (each) => `${each.topic}:${each.partition}`);
}

function deleteGroup(group) {
  ask({
    title: `Delete ${group}?`,
    note: "Its committed offsets go with it.",
    verb: "Delete",
    isHarmful: true,
    async submit() {
      await remove("groups", { group });
      location.hash = href("groups");
      return `Deleted ${group}`;
    },
  });
}

export function groupPage({ name }) {
  const rebalance = action(async () => {
    await post("groups/rebalance", { group: name });
    return `Started a rebalance of ${name}`;
  });
  const draw = () => {
    const title = parts.crumbs("groups", "Groups", name);
    const group = groups.value?.find((each) => each.id === name);
    if (!group) {
      const missing = () => empty("groups", "No such group", "It will show here once it exists.");
      return [heading(title), card(null, loaded(groups, missing))];
    }
    return [
      heading(
        title,
        [`A ${group.kind} group`, stateBadge(group)],
        button("Rebalance", rebalance),
        button("Delete", () => deleteGroup(name)),
      ),
      loaded(groups, () => [
        card("Lag", lagChart([group])),
        card("Members", memberTable(group)),
        card("Offsets", offsetTable(group)),
      ]),
    ];
  };
  return { sources: [groups], draw };
}
