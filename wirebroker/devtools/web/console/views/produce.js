// The form that writes one record.

import { post, topicPath } from "../api.js";
import { ask, field, input, lines, numberOf, pairsOf, select } from "../dialogs.js";
import { typedPayload } from "../payload.js";

const FORMS = [
  ["text", "Text"],
  ["json", "JSON"],
  ["hex", "Hex"],
  ["null", "Null"],
];

export function produce(topic, partitions, onProduced) {
  const choices = [["", "By key"], ...partitions.map(({ index }) => [index])];
  ask({
    title: `Produce to ${topic}`,
    verb: "Send",
    fields: [
      field("Key", input("key", { placeholder: "None" }), "wide"),
      field("Key format", select("keyForm", FORMS.slice(0, 3)), "narrow"),
      field("Value", lines("value", { rows: 7, autofocus: true }), "wide"),
      field("Value format", select("valueForm", FORMS), "narrow"),
      field(
        "Headers",
        lines("headers", { rows: 2, placeholder: "name=value, one a line" }),
        "wide",
      ),
      field("Partition", select("partition", choices), "narrow"),
    ],
    async submit({ key, keyForm, value, valueForm, headers, partition }) {
      if (valueForm === "null" && value) throw new Error("A null value has no text: clear it.");
      const record = {
        key: key ? typedPayload(key, keyForm, "The key") : null,
        value: typedPayload(value, valueForm, "The value"),
        headers: pairsOf(headers, "Headers"),
        partition: numberOf(partition),
      };
      const [written] = await post(`${topicPath(topic)}/records`, { records: [record] });
      onProduced?.();
      return `Written to partition ${written.partition} at offset ${written.offset}`;
    },
  });
}
