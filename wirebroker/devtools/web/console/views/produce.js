// The form that writes records.

import { post, topicPath } from "../api.js";
import { checkbox, field, input, lines, numberOf, pairsOf, select } from "../dialogs.js";
import { counted } from "../format.js";
import { notice } from "../parts.js";
import { typedPayload } from "../payload.js";
import { isShowing } from "../routes.js";
import { fromRegistry, polled } from "../sources.js";
import { encodingFields, encodingOf } from "./produce_encoding.js";
import { askAboutTopic, partitionChoices } from "./topic_forms.js";

const FORMS = [
  ["text", "Text"],
  ["json", "JSON"],
  ["hex", "Hex"],
  ["null", "Null"],
];
const PARTITIONERS = [
  ["murmur2", "Java"],
  ["crc32", "librdkafka"],
];

function valuesOf({ value, valueForm, isPerLine }) {
  if (valueForm === "null" && value) throw new Error("A null value has no text: clear it.");
  if (!isPerLine) return [typedPayload(value, valueForm, "The value")];
  const values = value
    .split(/\r?\n/)
    .flatMap((line, at) => (line.trim() ? [typedPayload(line, valueForm, `Line ${at + 1}`)] : []));
  if (!values.length) throw new Error("The value has no lines.");
  return values;
}

export async function produce(topic, onProduced) {
  let subjects, warning;
  try {
    subjects = await fromRegistry(polled("schemas"))();
  } catch (error) {
    warning = notice("warn full", `No schema can be chosen. ${error.message}`);
  }
  if (!isShowing("topics", topic.name)) return;
  const [keyFormat, valueFormat] = [
    select("keyForm", FORMS.slice(0, 3)),
    select("valueForm", FORMS),
  ];
  const encoding = subjects && encodingFields(topic.name, subjects, keyFormat, valueFormat);
  const headerHint = "name=value, one a line";
  askAboutTopic(topic, {
    title: `Produce to ${topic.name}`,
    verb: "Send",
    cancelled: "Cancelled. A record that had already reached its leader stays.",
    fields: [
      warning,
      field("Key", input("key", { placeholder: "None" }), "wide"),
      field("Key format", keyFormat, "narrow"),
      encoding?.key,
      field("Value", lines("value", { rows: 7, autofocus: true }), "wide"),
      field("Value format", valueFormat, "narrow"),
      encoding?.value,
      checkbox("isPerLine", "Each line of the value is a record"),
      field("Headers", lines("headers", { rows: 2, placeholder: headerHint })),
      field(
        "Partition",
        select("partition", partitionChoices(topic.partitions, "By key")),
        "narrow",
      ),
      field("Hash keys as", select("partitioner", PARTITIONERS), "narrow"),
    ],
    async submit(typed, signal) {
      const shared = {
        key: typed.key ? typedPayload(typed.key, typed.keyForm, "The key") : null,
        headers: pairsOf(typed.headers, "Headers"),
        partition: numberOf(typed.partition),
      };
      const records = valuesOf(typed).map((value) => ({ ...shared, value }));
      const fields = { records, partitioner: typed.partitioner, cancel_on_disconnect: true };
      const [{ partition, offset }] = await post(
        `${topicPath(topic.name)}/records`,
        { ...fields, ...encodingOf(typed) },
        signal,
      );
      onProduced?.();
      if (records.length === 1) return `Written to partition ${partition} at offset ${offset}`;
      return `Wrote ${counted(records.length, "record")} to partition ${partition} from offset ${offset}`;
    },
  });
}
