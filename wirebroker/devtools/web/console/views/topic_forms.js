// The forms that change a topic.

import { get, post, remove, topicPath } from "../api.js";
import { ask, field, input, numberOf, select, whole } from "../dialogs.js";
import { h } from "../dom.js";
import { counted, ungrouped, withZone } from "../format.js";
import { href, isShowing } from "../routes.js";

const HELD_IN_INTERNAL_TOPICS = {
  __consumer_offsets: "every group, with its committed offsets",
  __transaction_state: "every transactional id, with its open transaction",
  __share_group_state: "what every share group has acknowledged",
};

/**
 * Like `ask`, but only for the topic that was on show, not a later one of its name. For an
 * internal topic it says what is at stake, and wants the name typed.
 */
export function askAboutTopic({ name, id, is_internal: isInternal }, given) {
  const submit = async (typed, signal) => {
    if ((await get(topicPath(name), {}, signal)).id === id) return given.submit(typed, signal);
    throw new Error(`${name} was deleted and created again since this form was opened.`);
  };
  const form = { ...given, submit };
  if (!isInternal) return ask(form);
  const held = HELD_IN_INTERNAL_TOPICS[name] ?? "the brokers' own state";
  const warning = `${name} is internal: it holds ${held}. This can lose all of that.`;
  return ask({
    ...form,
    note: h("strong.danger", warning),
    isHarmful: true,
    fields: [form.fields, field("Type its name to go on", input("confirmation"), "full")],
    submit(typed, signal) {
      if (typed.confirmation.trim() !== name) throw new Error(`Type ${name} to go on.`);
      return form.submit(typed, signal);
    },
  });
}

export const partitionChoices = (partitions, any) => [
  ["", any],
  ...partitions.map(({ index }) => [index]),
];

export function deleteTopic(topic) {
  askAboutTopic(topic, {
    title: `Delete ${topic.name}?`,
    note: "All its records go with it.",
    verb: "Delete",
    isHarmful: true,
    async submit() {
      await remove(topicPath(topic.name));
      if (isShowing("topics", topic.name)) location.hash = href("topics");
      return `Deleted ${topic.name}`;
    },
  });
}

export function deleteRecords(topic, onDeleted) {
  const placeholder = "All records; or an offset, a time, or an age such as 15m";
  askAboutTopic(topic, {
    title: `Delete records of ${topic.name}?`,
    note: "The topic stays, and its offsets go on from where they are.",
    verb: "Delete records",
    isHarmful: true,
    fields: [
      field("Before", input("before", { placeholder }), "wide"),
      field("Partition", select("partition", partitionChoices(topic.partitions, "All")), "narrow"),
    ],
    async submit({ before, partition }) {
      await post(`${topicPath(topic.name)}/delete-records`, {
        before: withZone(ungrouped(before)) || undefined,
        partition: numberOf(partition),
      });
      onDeleted?.();
      return `Deleted records of ${topic.name}`;
    },
  });
}

export function addPartitions(topic) {
  const least = topic.partitions.length + 1;
  askAboutTopic(topic, {
    title: `Add partitions to ${topic.name}`,
    note: "They cannot be removed again. A key's new records may then go to another partition.",
    verb: "Add",
    fields: field("New total", whole("total", { min: least, value: least, required: true })),
    async submit({ total }) {
      await post(`${topicPath(topic.name)}/alter`, { partitions: numberOf(total) });
      return `${topic.name} has ${counted(numberOf(total), "partition")}`;
    },
  });
}

export function editSetting(topic, key, { value }) {
  askAboutTopic(topic, {
    title: `Set ${key}`,
    verb: "Save",
    fields: field("Value", input("value", { value }), "full"),
    async submit(typed) {
      await post(`${topicPath(topic.name)}/alter`, { config: { [key]: typed.value.trim() } });
      return `Set ${key}`;
    },
  });
}

export function moveLeader(name, { index, leader, isr }) {
  const others = isr.filter((id) => id !== leader).map((id) => [id]);
  ask({
    title: `Move the leader of partition ${index}`,
    verb: "Move",
    fields: field("To broker", select("to", others)),
    async submit({ to }) {
      const path = `${topicPath(name)}/partitions/${index}/move-leader`;
      return `Broker ${(await post(path, { to: numberOf(to) })).leader} leads partition ${index}`;
    },
  });
}
