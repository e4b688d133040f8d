// Keys and values that the schema registry has decoded.

import { Payload } from "./payload.js";

const DECODED_VALUE = /"decoded(?:_key)?":\s*\{\s*"value":\s*/g;

/** Where the member of an object that begins at `at` ends. */
function endOfValue(json, at) {
  for (let depth = 0; at < json.length; at++) {
    const character = json[at];
    if (character === '"') {
      for (at++; at < json.length && json[at] !== '"'; at++) if (json[at] === "\\") at++;
    } else if (!depth && (character === "," || character === "}")) break;
    else if (character === "{" || character === "[") depth++;
    else if (character === "}" || character === "]") depth--;
  }
  return at;
}

/**
 * A reply's JSON, with each decoded value as a string of JSON. Parsing a value would be slow for a
 * large one, turn 1.0 into 1, and reorder keys that are numbers.
 */
export function withDecodedAsText(json) {
  const parts = [];
  let at = (DECODED_VALUE.lastIndex = 0);
  while (DECODED_VALUE.test(json)) {
    const start = DECODED_VALUE.lastIndex;
    const end = endOfValue(json, start);
    parts.push(json.slice(at, start), JSON.stringify(json.slice(start, end)));
    at = DECODED_VALUE.lastIndex = end;
  }
  return parts.join("") + json.slice(at);
}

/** Its JSON form is the decoded value. The other forms are of the record's own bytes. */
class DecodedPayload extends Payload {
  constructor(given, json) {
    super(given);
    // The one control character that JSON leaves unescaped would make it count as binary.
    this.json = new Payload(json.replaceAll("\x7f", "\\u007f"));
  }

  get kind() {
    return "json";
  }

  get forms() {
    return [...new Set(["json", ...super.forms])];
  }

  preview() {
    return this.json.preview();
  }

  whole(form) {
    return form === "json" ? this.json.whole(this.json.kind) : super.whole(form);
  }
}

/** With `decoded`, it has a `schema`: the subject, the version, the id, the type and any error. */
export function payloadOf(given, decoded) {
  if (!decoded) return new Payload(given);
  const { value, ...schema } = decoded;
  const payload = schema.error ? new Payload(given) : new DecodedPayload(given, value);
  return Object.assign(payload, { schema });
}
