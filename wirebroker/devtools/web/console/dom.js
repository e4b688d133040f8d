// Elements from data. A string is always a text node, so no record or name can become markup.

const SVG = "http://www.w3.org/2000/svg";
const SVG_TAGS = new Set(["svg", "path", "line", "rect"]);
const HANDLERS = ["onclick", "onchange", "oninput", "onsubmit", "onpointermove", "onpointerleave"];

/** `h("td.number", { title }, child, ...)`. The attributes are optional. */
export function h(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  const element = SVG_TAGS.has(tag)
    ? document.createElementNS(SVG, tag)
    : document.createElement(tag);
  const { class: more, ...attributes } = rest[0]?.constructor === Object ? rest.shift() : {};
  if (more) classes.push(more);
  if (classes.length) element.setAttribute("class", classes.join(" "));
  for (const [name, value] of Object.entries(attributes)) {
    if (HANDLERS.includes(name)) element[name] = value;
    else if (isPresent(value)) element.setAttribute(name, value === true ? "" : value);
  }
  for (const node of nodesOf(rest)) element.append(node);
  return element;
}

const isPresent = (value) => value !== null && value !== undefined && value !== false;

function nodesOf(content) {
  return content
    .flat(Infinity)
    .filter(isPresent)
    .map((each) => (each instanceof Node ? each : document.createTextNode(each)));
}

const builders = new WeakMap();

/** Stands for `build()`, which `patch` calls only if the page lacks this version of it. */
export function memo(tag, key, version, build) {
  const placeholder = h(tag, { "data-key": key, "data-version": `${version}` });
  builders.set(placeholder, build);
  return placeholder;
}

function built(node) {
  if (!builders.has(node)) return node;
  const element = builders.get(node)();
  Object.assign(element.dataset, node.dataset);
  return element;
}

function builtInFull(node) {
  const element = built(node);
  for (const inner of element.querySelectorAll?.("[data-version]") ?? []) {
    inner.replaceWith(builtInFull(inner));
  }
  return element;
}

const keyOf = (node) => node.dataset?.key;

/** Changes only what differs, so that focus, selection and scrolling outlive a refresh. */
export function patch(parent, ...content) {
  const wanted = nodesOf(content);
  const wantedKeys = new Set(wanted.map(keyOf));
  const keyed = new Map();
  const plain = [];
  for (const node of [...parent.childNodes]) {
    if (keyOf(node) === undefined) plain.push(node);
    else if (wantedKeys.has(keyOf(node))) keyed.set(keyOf(node), node);
    else node.remove();
  }
  let next = parent.firstChild;
  for (const fresh of wanted) {
    const old = keyOf(fresh) === undefined ? plain.shift() : keyed.get(keyOf(fresh));
    const node = old?.nodeName === fresh.nodeName ? update(old, fresh) : builtInFull(fresh);
    if (old && old === next && node !== old) {
      next = old.nextSibling;
      old.remove();
    }
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
  while (next) {
    const stale = next;
    next = next.nextSibling;
    stale.remove();
  }
}

function update(old, wanted) {
  if (builders.has(wanted) && old.dataset.version === wanted.dataset.version) return old;
  const fresh = built(wanted);
  if (old.nodeType === Node.TEXT_NODE) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return old;
  }
  for (const name of old.getAttributeNames()) {
    if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  for (const name of HANDLERS) old[name] = fresh[name];
  patch(old, [...fresh.childNodes]);
  return old;
}
