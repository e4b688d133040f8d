// Transactions that have not ended.

import { post } from "../api.js";
import { ask } from "../dialogs.js";
import { duration, moment, words } from "../format.js";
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
import { transactions } from "../sources.js";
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

export function transactionsPage() {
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
  ];
  return { sources: [transactions], draw };
}
