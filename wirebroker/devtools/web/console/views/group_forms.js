// The forms that change a group.

import { post, remove } from "../api.js";
import { ask, field, input, numberOf, select, whole } from "../dialogs.js";
import { h } from "../dom.js";
import { counted, exact, ungrouped, withZone } from "../format.js";
import { href, isShowing } from "../routes.js";

const LISTED_RESETS = 100;
const TARGETS = [
  ["earliest", "The earliest offset"],
  ["latest", "The latest offset"],
  ["offset", "An offset"],
  ["time", "A time"],
  ["shift", "A shift"],
];
const HINTS = { offset: "Such as 120", time: "Such as 14:30, or 15m", shift: "Such as -10" };

function targetOf({ target, where = "" }) {
  const digits = ungrouped(where);
  if (target === "time") {
    if (!/^\d+$/.test(digits)) return { to: withZone(where) };
    if (digits.length > 12 && digits.length < 15) return { to: new Date(+digits).toISOString() };
    throw new Error(`"${where}" is no time. For that long ago, add a unit: ${digits}m.`);
  }
  if (target !== "offset" && target !== "shift") return { to: target };
  if (!(target === "shift" ? /^[-+]?\d+$/ : /^\d+$/).test(digits)) {
    throw new Error(`"${where}" is no ${target}: that is a whole number.`);
  }
  return target === "shift" ? { shift_by: BigInt(digits) } : { to: digits };
}

function resetTable(resets) {
  const row = ({ topic, partition, before, after }) =>
    [topic, partition, exact(before), exact(after)].map((text) => h("td", text));
  const titles = ["Topic", "Partition", "Now", "Then"].map((title) => h("th", title));
  const rows = resets.slice(0, LISTED_RESETS).map((each) => h("tr", row(each)));
  return h(
    "div.preview-table",
    h("table", h("thead", h("tr", titles)), h("tbody", rows)),
    resets.length > LISTED_RESETS && h("p", `And ${exact(resets.length - LISTED_RESETS)} more.`),
  );
}

export function resetOffsets({ id, members, offsets }) {
  const topics = [...new Set(offsets.map((each) => each.topic))].map((value) =>
    h("option", { value }),
  );
  const where = input("where", { disabled: true, required: true });
  const target = select("target", TARGETS);
  target.onchange = () => {
    where.disabled = !HINTS[target.value];
    where.placeholder = HINTS[target.value] ?? "";
  };
  const reset = async (typed, isDryRun, signal) =>
    post(
      "groups/reset-offsets",
      {
        group: id,
        topic: typed.topic.trim() || undefined,
        partition: numberOf(typed.partition),
        dry_run: isDryRun,
        cancel_on_disconnect: true,
        ...targetOf(typed),
      },
      signal,
    );
  const placeholder = "All that it has offsets of";
  ask({
    title: `Reset the offsets of ${id}`,
    note: members.length > 0 && "Its members must stop first. Preview works while they run.",
    verb: "Reset",
    fields: [
      field("Topic", input("topic", { list: "group-topics", placeholder }), "wide"),
      h("datalist", { id: "group-topics" }, topics),
      field("Partition", whole("partition", { placeholder: "All" }), "narrow"),
      field("To", target),
      field("Offset, time or shift", where),
    ],
    preview: async (typed) => resetTable(await reset(typed, true)),
    cancelled: "Cancelled. Offsets that were already set stay so.",
    submit: async (typed, signal) =>
      `Reset ${counted((await reset(typed, false, signal)).length, "offset")}`,
  });
}

export function deleteGroup(group) {
  ask({
    title: `Delete ${group}?`,
    note: "Its committed offsets go with it.",
    verb: "Delete",
    isHarmful: true,
    async submit() {
      await remove("groups", { group });
      if (isShowing("groups", group)) location.hash = href("groups");
      return `Deleted ${group}`;
    },
  });
}
