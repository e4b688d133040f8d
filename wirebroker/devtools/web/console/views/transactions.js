// Transactions that have not ended.

import { duration, moment, words } from "../format.js";
import { badge, card, empty, heading, loaded, places, table } from "../parts.js";
import { transactions } from "../sources.js";

const COLUMNS = [
  ["Transactional id", (each) => each.id, "name"],
  ["State", (each) => badge(words(each.state), "warn")],
  ["Partitions", (each) => places(each.partitions)],
  ["Producer id", (each) => `${each.producer_id}`, "number"],
  ["Began", (each) => moment(each.start_time_ms), "number"],
  ["Times out after", (each) => duration(each.timeout_ms), "number"],
];

export function transactionsPage() {
  const list = (all) =>
    all.length
      ? table(COLUMNS, all, (each) => each.id)
      : empty("transactions", "No open transactions", "One shows from its first write to its end.");
  const draw = () => [
    heading("Transactions", "An open one holds back read_committed consumers of its partitions."),
    card(null, loaded(transactions, list)),
  ];
  return { sources: [transactions], draw };
}
