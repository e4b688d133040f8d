// The form that writes records.

import { post, topicPath } from "../api.js";
import { checkbox, field, input, lines, numberOf, pairsOf, select } from "../dialogs.js";
import { counted } from "../format.js";
import { typedPayload } from "../payload.js";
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

export function produce(topic, onProduced) {
  const headerHint = "name=value, one a line";
  askAboutTopic(topic, {
    title: `Produce to ${topic.name}`,
    verb: "Send",
    cancelled: "Cancelled. A record that had already reached its leader stays.",
    fields: [
      field("Key", input("key", { placeholder: "None" }), "wide"),
      field("Key format", select("keyForm", FORMS.slice(0, 3)), "narrow"),
      field("Value", lines("value", { rows: 7, autofocus: true }), "wide"),
      field("Value format", select("valueForm", FORMS), "narrow"),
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
        fields,
        signal,
      );
      onProduced?.();
      if (records.length === 1) return `Written to partition ${partition} at offset ${offset}`;
      return `Wrote ${counted(records.length, "record")} to partition ${partition} from offset ${offset}`;
    },
  });
}
