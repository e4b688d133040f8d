// Groups, their members, and how far behind they are.

import { actionButton } from "../actions.js";
import { post } from "../api.js";
import { chart } from "../chart.js";
import { h } from "../dom.js";
import { counted, exact, lessThan, NONE, rough, sum, total, words } from "../format.js";
import * as parts from "../parts.js";
import { diagnostics, groups, lagHistory } from "../sources.js";
import { numberColumn, table } from "../table.js";
import { deleteGroup, resetOffsets } from "./group_forms.js";
import { rebalancesCard } from "./rebalances.js";

const { badge, button, card, empty, heading, holds, loaded, offlineCoordinators, topicLink } =
  parts;
const CHARTED_GROUPS = 4;
const STATE_TONES = { Stable: "good", Empty: "", Dead: "bad", Unknown: "bad" };

const isUnknown = (group) => group.state === "Unknown";
const stateBadge = (group) =>
  badge(
    isUnknown(group) ? "coordinator offline" : words(group.state),
    STATE_TONES[group.state] ?? "warn",
  );
const placeOf = ({ topic, partition }) => `${topic}:${partition}`;

/** The lag of each of its partitions, with null for an unknown one. */
export const lagsOf = (group) => (isUnknown(group) ? [null] : group.offsets.map(({ lag }) => lag));

const noGroups = ({ coordinators }) =>
  coordinators.offline
    ? empty("alert", "Unknown", "A group shows once its coordinator is back.")
    : empty("groups", "No groups yet", "One appears when a consumer joins or commits.");

function lagChart(all) {
  const furthest = all.toSorted((a, b) => lessThan(b.lag, a.lag)).slice(0, CHARTED_GROUPS);
  const series = all
    .filter((group) => furthest.includes(group))
    .map(({ id }) => ({ label: id, values: lagHistory.map(({ lags }) => lags.get(id) ?? null) }));
  const times = lagHistory.map(({ time }) => time);
  return chart("Consumer lag", times, series, rough);
}

export const lagOverview = (listed) =>
  listed.items.length ? lagChart(listed.items) : noGroups(listed);

function lagColumn(rows, lagsIn) {
  const known = (row) => Number(sum(lagsIn(row), (lag) => lag));
  const max = rows.reduce((most, row) => Math.max(most, known(row)), 1);
  const cell = (row) => [
    h("span", total(lagsIn(row))),
    h("progress", { max, value: known(row), "aria-hidden": "true" }),
  ];
  return ["Lag", cell, "number lag", known];
}

export function groupsPage({ query }) {
  const topicsOf = (group) => [...new Set(group.offsets.map((each) => each.topic))];
  const list = (listed) => {
    const shown = listed.items.filter((group) => holds(group.id, query.filter));
    if (!listed.items.length) return noGroups(listed);
    if (!shown.length) return empty("search", "No group matches", "Try fewer letters.");
    const columns = [
      ["Group", (group) => parts.groupLink(group.id)],
      ["Kind", (group) => group.kind, "dim"],
      ["State", stateBadge],
      ["Topics", (group) => (isUnknown(group) ? NONE : topicsOf(group).join(", "))],
      numberColumn("Members", (group) => (isUnknown(group) ? null : group.members.length)),
      lagColumn(shown, lagsOf),
    ];
    return table(columns, shown, (group) => group.id);
  };
  const count = ({ items, coordinators }) =>
    coordinators.offline ? "Some groups may be missing" : counted(items.length, "group");
  const draw = () => [
    heading(
      "Groups",
      groups.value && count(groups.value),
      parts.filterBox(query, "Filter by name"),
    ),
    offlineCoordinators(groups, "groups"),
    card(null, loaded(groups, list)),
    groups.value?.items.length > 0 && card("Consumer lag", lagChart(groups.value.items)),
  ];
  return { sources: [groups], draw };
}

function memberTable({ id: group, members, offsets }) {
  if (!members.length) return empty("groups", "No members", "Its offsets are kept all the same.");
  const lags = new Map(offsets.map((each) => [placeOf(each), each.lag]));
  const evict = ({ id, client_id: client }) =>
    actionButton("Evict", `member ${id}`, async () => {
      await post("groups/evict-member", { group, member_id: id });
      return `Evicted ${client}. It joins again at its next heartbeat.`;
    });
  const columns = [
    ["Client", (member) => member.client_id],
    ["Member", (member) => member.id, "mono dim"],
    ["Host", (member) => member.host, "mono"],
    ["Assigned", (member) => parts.places(member.assignment)],
    lagColumn(members, (member) =>
      member.assignment.map((each) => lags.get(placeOf(each)) ?? null),
    ),
    ["", evict, "last"],
  ];
  return table(columns, members, (member) => member.id);
}

function offsetTable({ members, offsets }) {
  if (!offsets.length) return empty("topics", "No offsets", "Nothing is assigned or committed.");
  const owners = Map.groupBy(
    members.flatMap((member) => member.assignment.map((each) => ({ ...each, member }))),
    placeOf,
  );
  const clientsOf = (each) => owners.get(placeOf(each))?.map(({ member }) => member.client_id);
  const unread = ({ partition, committed }) =>
    committed === null
      ? { partition, order: "oldest" }
      : { partition, order: "oldest", from: `${partition}:${committed}` };
  const committed = (each) =>
    each.committed === null ? h("span.absent", "none") : exact(each.committed);
  const columns = [
    ["Topic", (each) => topicLink(each.topic, unread(each))],
    ["Partition", (each) => h("span.chip", each.partition)],
    ["Client", (each) => clientsOf(each)?.join(", ") ?? NONE],
    ["Committed", committed, "number", (each) => each.committed],
    numberColumn("End", (each) => each.end),
    lagColumn(offsets, ({ lag }) => [lag]),
  ];
  return table(columns, offsets, placeOf);
}

export function groupPage({ name }) {
  const history = diagnostics("groups/history", { group: name });
  const rebalance = async () => {
    await post("groups/rebalance", { group: name });
    return `Started a rebalance of ${name}`;
  };
  const missing = ({ coordinators }) =>
    coordinators.offline
      ? empty("alert", "Unknown", "Its coordinator may be one that is offline.")
      : empty("groups", "No such group", "It will show here once it exists.");
  const draw = () => {
    const title = parts.crumbs("groups", "Groups", name);
    const group = groups.value?.items.find((each) => each.id === name);
    if (!group || isUnknown(group)) {
      return [
        heading(title, group && stateBadge(group)),
        offlineCoordinators(groups, "groups"),
        card(null, loaded(groups, missing)),
        history.value?.length > 0 && rebalancesCard(history),
      ];
    }
    return [
      heading(
        title,
        [`A ${group.kind} group`, stateBadge(group)],
        actionButton("Rebalance", `group ${name}`, rebalance),
        button("Reset offsets", () => resetOffsets(group)),
        button("Delete", () => deleteGroup(name)),
      ),
      card("Lag", lagChart([group])),
      card("Members", memberTable(group)),
      card("Offsets", offsetTable(group)),
      rebalancesCard(history),
    ];
  };
  return { sources: [groups, history], draw };
}
