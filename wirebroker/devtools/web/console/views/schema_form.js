// The form that checks and registers a schema.

import { get, post } from "../api.js";
import { ask, field, input, lines, select, whole } from "../dialogs.js";
import { h } from "../dom.js";
import { button, notice } from "../parts.js";
import { currentRoute, href } from "../routes.js";
import { TYPE_NAMES } from "./schema_text.js";

function referenceEditor(given) {
  const rows = h("div.references");
  const add = ({ name, subject, version } = {}) => {
    const labelled = (label, value) => ({ "aria-label": label, value });
    const remove = () => {
      row.remove();
      rows.dispatchEvent(new Event("input", { bubbles: true })); // A check's verdict is now stale.
    };
    const row = h(
      "div.reference",
      input(null, { ...labelled("Reference name", name), placeholder: "Name", required: true }),
      input(null, {
        ...labelled("Reference subject", subject),
        placeholder: "Subject",
        required: true,
      }),
      whole(null, {
        ...labelled("Reference version", version),
        placeholder: "Latest",
        min: 1,
        max: 999_999_999,
      }),
      button("Remove", remove, { class: "quiet" }),
    );
    rows.append(row);
    return row;
  };
  const read = () => {
    const targets = new Map();
    for (const row of rows.children) {
      const [name, subject, version] = [...row.querySelectorAll("input")].map((each) => each.value);
      if (targets.has(name)) throw new Error(`Two references have the name ${name}.`);
      targets.set(name, `${subject}:${Number(version) || "latest"}`);
    }
    return Object.fromEntries(targets);
  };
  given.forEach(add);
  const more = button("Add a reference", () => add().firstChild.focus());
  return { element: h("div.full", rows, more), read };
}

/** Resolves to the compatibility level, or rejects with why the schema is invalid or breaks it. */
async function check(fields) {
  const { is_compatible: isCompatible, level, messages } = await post("schemas/check", fields);
  if (isCompatible) return level;
  const error = new Error(`The subject, at compatibility level ${level}, refuses this schema:`);
  throw Object.assign(error, { details: messages });
}

/** With `latest`, it is for a new version of that one's subject. */
export function registerSchema(latest) {
  const types = [["", "From the text"], ...Object.entries(TYPE_NAMES)];
  const references = referenceEditor(latest?.references ?? []);
  const schema = lines("schema", { rows: 15, required: true, autofocus: Boolean(latest) });
  schema.value = latest?.schema ?? "";
  schema.setSelectionRange(0, 0);
  const subject = latest
    ? input("subject", { value: latest.subject, readonly: true })
    : input("subject", { required: true, placeholder: "Such as orders-value" });
  const fieldsOf = (typed) => ({
    subject: latest?.subject ?? typed.subject.trim(),
    schema: typed.schema,
    schema_type: typed.type || undefined,
    references: references.read(),
  });
  const versionsOf = async ({ subject }) => (await get("schemas", { subject }))[0]?.versions ?? [];
  ask({
    title: latest ? "New version" : "New subject",
    verb: "Register",
    isWide: true,
    fields: [
      field("Subject", subject, "wide"),
      field("Type", select("type", types, latest?.schema_type), "narrow"),
      field("Schema", schema, "full"),
      references.element,
    ],
    previewVerb: "Check compatibility",
    async preview(typed) {
      const fields = fieldsOf(typed);
      const [level, versions] = await Promise.all([check(fields), versionsOf(fields)]);
      if (!versions.length) return notice("good", "It is valid, and the subject is new.");
      if (level === "NONE") return notice("warn", "It is valid. The level NONE allows any change.");
      return notice("good", `It is compatible under ${level}.`);
    },
    async submit(typed) {
      const fields = fieldsOf(typed);
      const [, before] = await Promise.all([check(fields), versionsOf(fields)]);
      const { subject, version, id } = await post("schemas", fields);
      if (currentRoute().section === "schemas")
        location.hash = href("schemas", subject, { version });
      if (before.includes(version))
        return `${subject} already has this schema, as version ${version}`;
      return `Registered version ${version} of ${subject}, with id ${id}`;
    },
  });
}
