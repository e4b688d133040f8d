// A key, value or header as text, JSON or hex. JSON is laid out token by token and never turned
// into values, so its numbers, escapes and repeated keys stay as they were written.

import { h } from "./dom.js";
import { exact } from "./format.js";

const TOKEN = /"[^"\\]*(?:\\.[^"\\]*)*"|[{}[\],:]|[^\s{}[\],:"]+/g;
const CONTROL = /[\0-\x08\x0b\x0c\x0e-\x1f\x7f]/;
const PREVIEW_CHARACTERS = 200;
const SHOWN_CHARACTERS = 100_000;
const SHOWN_BYTES = 16_384;
const DEEPEST_INDENT = 40;

const hex = (byte) => byte.toString(16).padStart(2, "0");

function isJson(text) {
  if (text.length > SHOWN_CHARACTERS) return false;
  try {
    JSON.parse(text);
    return true;
  } catch {
    return false;
  }
}

/** From the API's form: null, a string, or `{base64}`. */
export class Payload {
  #given;
  #bytes;

  constructor(given) {
    this.#given = given;
    this.isNull = given === null;
    this.text = typeof given === "string" ? given : undefined;
    if (this.text === undefined || CONTROL.test(this.text)) this.kind = "hex";
    else this.kind = isJson(this.text) ? "json" : "text";
  }

  get bytes() {
    return (this.#bytes ??=
      this.text === undefined
        ? Uint8Array.from(atob(this.#given?.base64 ?? ""), (each) => each.charCodeAt(0))
        : new TextEncoder().encode(this.text));
  }

  get forms() {
    if (this.text === undefined) return ["hex"];
    return this.kind === "json" ? ["json", "text", "hex"] : ["text", "hex"];
  }

  preview() {
    if (this.isNull) return h("span.absent", "null");
    if (this.text === "") return h("span.absent", "empty");
    if (this.kind === "hex") {
      const start = Array.from(this.bytes.subarray(0, PREVIEW_CHARACTERS / 3), hex);
      return [h("span.tag", "hex"), " ", h("span.dim", start.join(" "))];
    }
    const start = this.text.slice(0, PREVIEW_CHARACTERS);
    return this.kind === "json" && /^\s*[{[]/.test(start) ? inline(start) : start;
  }

  whole(form) {
    if (this.isNull || this.text === "") return this.preview();
    if (form === "json") return pretty(this.text);
    if (form === "hex") return [dump(this.bytes), rest(this.bytes.length - SHOWN_BYTES, "bytes")];
    const left = this.text.length - SHOWN_CHARACTERS;
    return [this.text.slice(0, SHOWN_CHARACTERS), rest(left, "characters")];
  }
}

function rest(count, unit) {
  return count > 0 && h("span.absent", `\n… ${exact(count)} more ${unit}. Download has them all.`);
}

function coloured(token, isName) {
  if (token[0] === '"') return h(isName ? "span.json-name" : "span.json-string", token);
  if ("{}[],:".includes(token)) return token;
  return h(/^[-\d]/.test(token) ? "span.json-number" : "span.json-word", token);
}

/** The start of a document, which may end in the middle of a string. */
function inline(start) {
  const parts = start.split(/("(?:[^"\\]|\\.)*"?)/);
  const isName = (at) => /^\s*:/.test(parts[at + 1]);
  return parts.map((part, at) => (at % 2 ? coloured(part, isName(at)) : part));
}

function pretty(text) {
  const tokens = text.match(TOKEN);
  let depth = 0;
  const line = () => `\n${"  ".repeat(Math.min(depth, DEEPEST_INDENT))}`;
  const opens = (token) => token === "{" || token === "[";
  const closes = (token) => token === "}" || token === "]";
  return tokens.map((token, at) => {
    depth += opens(token) - closes(token);
    if (opens(token)) return closes(tokens[at + 1]) ? token : token + line();
    if (closes(token)) return opens(tokens[at - 1]) ? token : line() + token;
    if (token === ",") return token + line();
    return token === ":" ? ": " : coloured(token, tokens[at + 1] === ":");
  });
}

function dump(bytes) {
  const lines = [];
  for (let at = 0; at < Math.min(bytes.length, SHOWN_BYTES); at += 16) {
    const row = [...bytes.subarray(at, at + 16)];
    const letters = row.map((byte) => (byte > 31 && byte < 127 ? String.fromCharCode(byte) : "·"));
    lines.push(
      h("span.dim", `${at ? "\n" : ""}${at.toString(16).padStart(6, "0")}  `),
      row.map(hex).join(" ").padEnd(49),
      h("span.json-string", letters.join("")),
    );
  }
  return lines;
}

/** What was typed into a form, in the API's form. */
export function typedPayload(text, form, label) {
  if (form === "null") return null;
  if (form === "json") {
    try {
      JSON.parse(text);
    } catch (error) {
      throw new Error(`${label} is not JSON: ${error.message}`);
    }
  }
  if (form !== "hex") return text;
  const digits = text.replace(/\s/g, "");
  if (/[^\da-f]/i.test(digits) || digits.length % 2) {
    throw new Error(`${label} is not hex: it takes pairs of the digits 0-9 and a-f.`);
  }
  return { base64: btoa(digits.replace(/../g, (pair) => String.fromCharCode(parseInt(pair, 16)))) };
}
