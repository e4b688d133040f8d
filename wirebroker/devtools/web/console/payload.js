// A key, value or header as text, JSON or hex. JSON is laid out token by token and never turned
// into values, so its numbers, escapes and repeated keys stay as they were written.

import { h } from "./dom.js";
import { exact } from "./format.js";

const TOKEN = /"[^"\\]*(?:\\.[^"\\]*)*"|[{}[\],:]|[^\s{}[\],:"]+/g;
const CONTROL = /[\0-\x08\x0b\x0c\x0e-\x1f\x7f]/;
const PREVIEW_CHARACTERS = 200;
const SHOWN_CHARACTERS = 8_000_000;
const SHOWN_BYTES = 1_048_576;
export const COLOURED_CHARACTERS = 100_000;
const BLOCK_CHARACTERS = 4000;
const LONG_LINE_PART = new RegExp(`.{1,${BLOCK_CHARACTERS}}`, "gsu");
const DEEPEST_INDENT = 40;

const HEX = Array.from({ length: 256 }, (_, byte) => byte.toString(16).padStart(2, "0"));
const hex = (byte) => HEX[byte];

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
  #kind;

  constructor(given) {
    this.#given = given;
    this.isNull = given === null;
    this.text = typeof given === "string" ? given : undefined;
  }

  get kind() {
    if (this.text === undefined || (!this.#kind && CONTROL.test(this.text))) return "hex";
    return (this.#kind ??= isJson(this.text) ? "json" : "text");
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
    const start = this.text?.slice(0, PREVIEW_CHARACTERS);
    if (start === undefined || CONTROL.test(start)) {
      const first = Array.from(this.bytes.subarray(0, PREVIEW_CHARACTERS / 3), hex);
      return [h("span.tag", "hex"), " ", h("span.dim", first.join(" "))];
    }
    return /^\s*[{[]/.test(start) ? inline(start) : start;
  }

  whole(form) {
    if (this.isNull || this.text === "") return this.preview();
    if (form === "json") return blocks(pretty(this.text));
    if (form === "hex") {
      return [blocks(dump(this.bytes)), rest(this.bytes.length - SHOWN_BYTES, "bytes")];
    }
    const left = this.text.length - SHOWN_CHARACTERS;
    const lines = this.text.slice(0, SHOWN_CHARACTERS).split(/(?<=\n)/);
    return [blocks(lines.map((line) => [line])), rest(left, "characters")];
  }
}

/**
 * Lines, each a list of strings and elements, in blocks that the browser lays out only once they
 * come into view. A very long line is cut among several.
 */
export function blocks(lines) {
  const all = [[]];
  let size = 0;
  const add = (piece) => {
    const block = all.at(-1);
    if (typeof piece === "string" && typeof block.at(-1) === "string")
      block.push(block.pop() + piece);
    else block.push(piece);
    size += (piece.textContent ?? piece).length;
  };
  const endIfOver = (limit) => {
    if (size < limit) return;
    all.push([]);
    size = 0;
  };
  for (const line of lines) {
    for (const piece of line) {
      const isLong = typeof piece === "string" && piece.length > BLOCK_CHARACTERS;
      for (const part of isLong ? piece.match(LONG_LINE_PART) : [piece]) {
        endIfOver(2 * BLOCK_CHARACTERS);
        add(part);
      }
    }
    endIfOver(BLOCK_CHARACTERS);
  }
  return all.length > 1 ? all.map((block) => h("span.block", block)) : all;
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
  const shown = text.length > COLOURED_CHARACTERS ? (token) => token : coloured;
  const opens = (token) => token === "{" || token === "[";
  const closes = (token) => token === "}" || token === "]";
  const lines = [[]];
  let depth = 0;
  const endLine = () => {
    lines.at(-1).push("\n");
    lines.push(["  ".repeat(Math.min(depth, DEEPEST_INDENT))]);
  };
  tokens.forEach((token, at) => {
    depth += opens(token) - closes(token);
    if (closes(token) && !opens(tokens[at - 1])) endLine();
    lines.at(-1).push(token === ":" ? ": " : shown(token, tokens[at + 1] === ":"));
    if (token === "," || (opens(token) && !closes(tokens[at + 1]))) endLine();
  });
  return lines;
}

function dump(bytes) {
  const isColoured = bytes.length < COLOURED_CHARACTERS / 10;
  const shown = (selector, text) => (isColoured ? h(selector, text) : text);
  const lines = [];
  for (let at = 0; at < Math.min(bytes.length, SHOWN_BYTES); at += 16) {
    const row = [...bytes.subarray(at, at + 16)];
    const letters = row.map((byte) => (byte > 31 && byte < 127 ? String.fromCharCode(byte) : "·"));
    lines.push([
      shown("span.dim", `${at.toString(16).padStart(6, "0")}  `),
      row.map(hex).join(" ").padEnd(49),
      shown("span.json-string", letters.join("")),
      "\n",
    ]);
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
