// Records, a row each. A row opens to show the whole record.

import { copyButton } from "../actions.js";
import { save } from "../api.js";
import { h, memo } from "../dom.js";
import { bytes, moment } from "../format.js";
import { icon } from "../icons.js";
import { badge, button, subjectLink } from "../parts.js";
import { href } from "../routes.js";
import { redraw } from "../sources.js";
import { placeOf } from "./feed.js";
import { TYPE_NAMES } from "./schema_text.js";

const STATE_TONES = { aborted: "bad", open: "warn" };
const FORM_NAMES = { json: "JSON", text: "Text", hex: "Hex" };
const TITLES = ["Offset", "Partition", "Time", "Key", "Value"];

/** A key's cell has room for only the version. */
function schemaTag({ schema }, isNamed) {
  if (!schema) return null;
  const { subject, version, schema_id: id, error } = schema;
  if (error) return h("span.tag.schema-tag.warn", { title: error }, "not decoded");
  if (!subject) return h("span.tag.schema-tag", `id ${id}`);
  const address = href("schemas", subject, { version });
  const attributes = { href: address, title: `${subject}, version ${version}` };
  return h("a.tag.schema-tag", attributes, isNamed && h("bdi", subject), `v${version}`);
}

function origin({ subject, version, schema_id: id, schema_type: type, error }) {
  return h(
    "div.origin.dim",
    subject && [subjectLink(subject, version), ` version ${version} · `],
    type && `${TYPE_NAMES[type]} · id ${id}`,
    error && h("div.warning", icon("alert"), `Not decoded: ${error}`),
  );
}

function pane(label, payload, record, forms) {
  const form = forms[label] ?? payload.kind;
  const show = (each) => () => {
    forms[label] = each;
    redraw();
  };
  const file = `${record.topic}-${record.partition}-${record.offset}.${label.toLowerCase()}`;
  const decoded = form === "json" ? payload.json : undefined;
  const shown = decoded ?? payload;
  const download = () => save(new Blob([shown.bytes]), decoded ? `${file}.json` : file);
  return h(
    "div.pane",
    { class: label.toLowerCase() },
    h(
      "header",
      h("h3", label),
      !payload.isNull && [
        h("span.dim", bytes(payload.bytes.length)),
        h(
          "div.segments",
          payload.forms.map((each) =>
            button(FORM_NAMES[each], show(each), { "aria-pressed": `${each === form}` }),
          ),
        ),
        copyButton(shown.text),
        button("Download", download, { class: "quiet" }),
      ],
    ),
    payload.schema && origin(payload.schema),
    memo("pre", form, 0, () => h("pre", { class: form, tabindex: 0 }, payload.whole(form))),
  );
}

function detail(record, forms) {
  const { topic, partition, offset, headers } = record;
  const header = ({ key, value }) => [h("dt", key), h("dd", value.whole(value.kind))];
  return h(
    "tr.detail",
    h(
      "td",
      { colspan: TITLES.length },
      h(
        "div.panes",
        pane("Value", record.value, record, forms),
        h(
          "div.side",
          pane("Key", record.key, record, forms),
          headers.length > 0 &&
            h("div.pane", h("header", h("h3", "Headers")), h("dl.headers", headers.map(header))),
          h(
            "p.dim",
            `Timestamp ${record.timestamp} · `,
            h("a", { href: href("topics", topic, { partition, offset }) }, "Link to this record"),
          ),
        ),
      ),
    ),
  );
}

function row(record, isOpen, onToggle) {
  const onclick = ({ target }) => {
    if (target.closest("a")) return;
    // A click on the text may be the end of a drag over it.
    if (target.closest("button") || getSelection().isCollapsed) onToggle();
  };
  return h(
    "tr.record",
    { class: `${record.state}${record.isNew ? " new" : ""}`, onclick },
    h("td", h("button.opener", { "aria-expanded": `${isOpen}` }, icon("open"), `${record.offset}`)),
    h("td", h("span.chip", record.partition)),
    h("td.dim", moment(record.timestamp)),
    h("td.mono", schemaTag(record.key, false), h("span", record.key.preview())),
    h(
      "td.mono",
      record.state !== "committed" && badge(record.state, STATE_TONES[record.state]),
      schemaTag(record.value, true),
      h("span.preview", record.value.preview()),
    ),
  );
}

/** `opened` maps the place of each open record to `{record, forms}`. `key` names what is shown. */
export function recordTable(key, records, opened) {
  const rows = (record) => {
    const place = placeOf(record);
    const forms = opened.get(place)?.forms;
    const toggle = () => {
      if (!opened.delete(place)) opened.set(place, { forms: {} });
      redraw();
    };
    if (forms) opened.set(place, { record, forms });
    return [
      memo("tr", place, [record.state, Boolean(forms)], () => row(record, Boolean(forms), toggle)),
      forms && memo("tr", `${place} detail`, JSON.stringify(forms), () => detail(record, forms)),
    ];
  };
  const titles = TITLES.map((title) => h("th", title));
  return h(
    "div.scroll",
    { "data-key": key },
    h("table.records", h("thead", h("tr", titles)), h("tbody", records.map(rows))),
  );
}
