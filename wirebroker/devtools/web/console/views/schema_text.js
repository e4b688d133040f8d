// A schema's text, and the difference between two.

import { h } from "../dom.js";
import { counted } from "../format.js";
import { blocks, COLOURED_CHARACTERS, Payload } from "../payload.js";

export const TYPE_NAMES = { AVRO: "Avro", PROTOBUF: "Protobuf", JSON: "JSON Schema" };

const CONTEXT_LINES = 5;
const PROTO_TOKEN = new RegExp(
  String.raw`("(?:[^"\\]|\\.)*"|\b\d+\b|^\s*(?:syntax|edition|package|import|option|message|enum|` +
    String.raw`oneof|repeated|optional|required|reserved|extend|service|rpc)\b)`,
);

function protoLine(line) {
  const kind = (token) => (token[0] === '"' ? "string" : /^\d/.test(token) ? "number" : "name");
  return line
    .split(PROTO_TOKEN)
    .map((part, at) => (at % 2 ? h(`span.json-${kind(part)}`, part) : part));
}

export function schemaText({ schema, schema_type: type }) {
  const payload = new Payload(schema);
  const isColouredProto = type === "PROTOBUF" && schema.length <= COLOURED_CHARACTERS;
  return h(
    "pre.schema",
    { tabindex: 0 },
    isColouredProto
      ? blocks(schema.split(/(?<=\n)/).map(protoLine))
      : payload.whole(payload.kind === "json" ? "json" : "text"),
  );
}

/** Each line begins with "-", "+" or " ". Unless `isWhole`, those far from a change are counted. */
export function diffText(lines, isWhole) {
  const isChanged = (line) => line[0] !== " ";
  const isNearChange = (at) =>
    lines.slice(Math.max(at - CONTEXT_LINES, 0), at + CONTEXT_LINES + 1).some(isChanged);
  const rows = [];
  let skipped = 0;
  const endSkip = () => {
    if (skipped) rows.push(h("span.line.absent", `  … ${counted(skipped, "unchanged line")}\n`));
    skipped = 0;
  };
  lines.forEach((line, at) => {
    if (!isWhole && !isNearChange(at)) return skipped++;
    endSkip();
    const selector = { "+": "ins.line.good", "-": "del.line.bad" }[line[0]] ?? "span.line";
    rows.push(h(selector, `${line[0]} ${line.slice(1)}\n`));
  });
  endSkip();
  return h("pre.schema.diff", { tabindex: 0 }, blocks(rows.map((row) => [row])));
}
