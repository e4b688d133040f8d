// The produce form's fields for encoding under the schema registry's subjects.

import { get } from "../api.js";
import { field, input, numberOf, select, showField, suggestions } from "../dialogs.js";
import { h, patch } from "../dom.js";
import { options, problem } from "../parts.js";
import { schemaText, TYPE_NAMES } from "./schema_text.js";

const HINT = "Type JSON to encode under the subject. For plain bytes, choose another format.";

/** Offers "Schema" in a menu of formats, and chooses it if the topic has a subject of its own. */
function subjectField(name, label, format, usual, subjects, width) {
  const exists = subjects.has(usual);
  format.prepend(h("option", { value: "schema" }, "Schema"));
  format.value = exists ? "schema" : "text";
  const more = { list: "subjects", required: true, placeholder: "Type to search" };
  return field(label, input(name, { ...more, value: exists && usual }), width);
}

/** `{key, value}`: the fields that go under each, shown while its format is "Schema". */
export function encodingFields(topic, listed, keyFormat, valueFormat) {
  const subjects = new Map(listed.map((each) => [each.subject, each]));
  const ofKey = subjectField(
    "keySubject",
    "Key subject",
    keyFormat,
    `${topic}-key`,
    subjects,
    "wide",
  );
  const ofValue = subjectField(
    "subject",
    "Value subject",
    valueFormat,
    `${topic}-value`,
    subjects,
    "half",
  );
  const subject = ofValue.lastChild;
  const version = select("version", []);
  const ofVersion = field("Version", version, "narrow");
  const messages = suggestions("messages", []);
  const message = input("message", { list: "messages", placeholder: "The first" });
  const ofMessage = field("Message", message, "narrow");
  const details = h("details");
  const help = h("div.full.help", h("p", HINT), details);
  let isProtobuf = false;
  let asked = 0;

  const show = () => {
    const isEncoded = valueFormat.value === "schema";
    showField(ofKey, keyFormat.value === "schema");
    for (const each of [ofValue, ofVersion, help]) showField(each, isEncoded);
    showField(ofMessage, isEncoded && isProtobuf);
  };
  const showSchema = async () => {
    const own = ++asked;
    details.hidden = true;
    isProtobuf = subjects.get(subject.value)?.schema_type === "PROTOBUF";
    show();
    if (!subjects.has(subject.value)) return;
    const query = { subject: subject.value, version: numberOf(version.value) };
    const found = await get("schemas/version", query).catch((error) => ({ error }));
    if (own !== asked) return;
    details.hidden = false;
    if (found.error) return details.replaceChildren(h("summary", "Schema"), problem(found.error));
    const title = `${TYPE_NAMES[found.schema_type]}, version ${found.version}`;
    details.replaceChildren(h("summary", title), schemaText(found));
    patch(
      messages,
      options([...found.schema.matchAll(/^message (\w+)/gm)].map(([, name]) => [name])),
    );
    isProtobuf = found.schema_type === "PROTOBUF";
    show();
  };
  subject.oninput = () => {
    const numbers = (subjects.get(subject.value)?.versions ?? []).toReversed();
    version.replaceChildren(...options([["", "Latest"], ...numbers.map((each) => [each])]));
    showSchema();
  };
  version.onchange = showSchema;
  keyFormat.onchange = valueFormat.onchange = show;
  subject.oninput();
  const names = suggestions("subjects", [...subjects.keys()]);
  return { key: ofKey, value: [ofValue, ofVersion, ofMessage, help, names, messages] };
}

/** A field that is not on show is not in `typed`. */
export const encodingOf = (typed) => ({
  subject: typed.subject,
  key_subject: typed.key ? typed.keySubject : undefined,
  version: numberOf(typed.version ?? ""),
  message: typed.message?.trim() || undefined,
});
