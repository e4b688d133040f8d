// A group's rebalances: when, how long, who caused each and why, and what moved.

import { h } from "../dom.js";
import { duration, exact, moment } from "../format.js";
import { badge, card, empty, loaded, places } from "../parts.js";
import { numberColumn, table } from "../table.js";

const LISTED_CAUSES = 10;
const REASON_TONES = { "session expired": "bad", "rebalance timeout": "bad", evicted: "warn" };

const outcomeOf = ({ time_ms: time, duration_ms: took, members, moved_count: moved }) =>
  took === null ? "ongoing" : [time + took, members, moved].join();

/** An event is one cause. Those of one rebalance are adjacent, and end together. */
function rebalancesOf(events) {
  const rebalances = [];
  for (const event of events) {
    const last = rebalances.at(-1);
    if (last && outcomeOf(last) === outcomeOf(event)) {
      last.causes.push(event);
      last.generation = event.generation;
    } else rebalances.push({ ...event, causes: [event], index: rebalances.length });
  }
  return rebalances;
}

const more = (count) => count > 0 && h("div.dim", `and ${exact(count)} more`);

function causes(rebalance) {
  const line = ({ client_id: client, member_id: member, reason, detail }) =>
    h(
      "div",
      client !== null && h("bdi", { title: member }, client),
      badge(reason, REASON_TONES[reason]),
      detail && [" ", h("bdi.dim", detail)],
    );
  const all = rebalance.causes;
  return h("div.lines", all.slice(0, LISTED_CAUSES).map(line), more(all.length - LISTED_CAUSES));
}

function moves({ moved, moved_count: count, duration_ms: took }) {
  if (!count) return h("span.absent", took === null ? "not known yet" : "nothing");
  const owner = (client) => (client === null ? h("span.absent", "none") : h("bdi", client));
  const routes = Map.groupBy(moved, (each) =>
    JSON.stringify([each.from_client_id, each.to_client_id]),
  );
  const line = (own) =>
    h(
      "div.move",
      places(own),
      h("div", owner(own[0].from_client_id), " → ", owner(own[0].to_client_id)),
    );
  return h("div.lines", [...routes.values()].map(line), more(count - moved.length));
}

const took = ({ duration_ms: ms }) => (ms === null ? badge("ongoing", "warn") : duration(ms));

function timeline(events) {
  if (!events.length) return empty("groups", "No rebalances", "One shows when a member joins.");
  const columns = [
    ["Began", (each) => moment(each.time_ms), "dim tight", (each) => each.index],
    numberColumn(events.at(-1).kind === "classic" ? "Generation" : "Epoch", (e) => e.generation),
    ["Took", took, "number", (each) => each.duration_ms],
    numberColumn("Members", (each) => each.members),
    ["Cause", causes],
    ["Moved", moves, "", (each) => each.moved_count],
  ];
  return table(columns, rebalancesOf(events).reverse(), (each) => each.index, { rowsAtOnce: 20 });
}

export const rebalancesCard = (history) =>
  history.value !== null && card("Rebalances", loaded(history, timeline));
