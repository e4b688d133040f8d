// Transactions that are open, and how recent ones ended.

import { post } from "../api.js";
import { ask } from "../dialogs.js";
import { h } from "../dom.js";
import { duration, moment, NONE, words } from "../format.js";
import {
  badge,
  button,
  card,
  empty,
  heading,
  loaded,
  offlineCoordinators,
  places,
} from "../parts.js";
import { diagnostics, transactions } from "../sources.js";
import { table } from "../table.js";

function abort({ id }) {
  ask({
    title: `Abort the transaction of ${id}?`,
    note: "Its producer is fenced, and must be created again.",
    verb: "Abort",
    isHarmful: true,
    async submit() {
      await post("transactions/abort", { transactional_id: id });
      return `Aborted the transaction of ${id}`;
    },
  });
}

const COLUMNS = [
  ["Transactional id", (each) => each.id, "name"],
  ["State", (each) => badge(words(each.state), "warn")],
  ["Partitions", (each) => places(each.partitions)],
  ["Producer id", (each) => `${each.producer_id}`, "number"],
  ["Began", (each) => moment(each.start_time_ms), "number", (each) => each.start_time_ms],
  ["Times out after", (each) => duration(each.timeout_ms), "number", (each) => each.timeout_ms],
  ["", (each) => button("Abort", () => abort(each)), "last"],
];

const OUTCOME_TONES = { committed: "good", "timed out": "bad", fenced: "bad" };

function outcome({ outcome: name, fenced_by: client }) {
  const who = client === null ? "an administrator" : h("bdi", client);
  return [badge(name, OUTCOME_TONES[name]), name === "fenced" && [h("span.dim", " by "), who]];
}

const ENDED_COLUMNS = [
  ["Ended", (each) => moment(each.time_ms), "dim tight", (each) => each.index],
  ["Transactional id", (each) => each.transactional_id, "name"],
  ["Client", (each) => each.client_id ?? NONE],
  ["Outcome", outcome],
  ["Partitions", (each) => places(each.partitions)],
  ["Took", (each) => duration(each.duration_ms), "number", (each) => each.duration_ms],
];

function endedTable(events) {
  const rows = events.map((each, index) => ({ ...each, index })).reverse();
  return table(ENDED_COLUMNS, rows, (each) => each.index, { rowsAtOnce: 50 });
}

export function transactionsPage() {
  const history = diagnostics("transactions/history");
  const list = ({ items, coordinators }) => {
    if (items.length) return table(COLUMNS, items, (each) => each.id);
    return coordinators.offline
      ? empty("alert", "Unknown", "A transaction shows once its coordinator is back.")
      : empty("transactions", "No open transactions", "One shows from its first write to its end.");
  };
  const draw = () => [
    heading("Transactions", "An open one holds back read_committed consumers of its partitions."),
    offlineCoordinators(transactions, "transactions"),
    card(null, loaded(transactions, list)),
    history.value?.length > 0 && card("Ended", loaded(history, endedTable)),
  ];
  return { sources: [transactions, history], draw };
}
