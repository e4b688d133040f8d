// The address holds all that picks what is shown: `#/topics/orders?search=paid`.

import { queryOf } from "./api.js";

function decoded(text) {
  try {
    return decodeURIComponent(text);
  } catch {
    return text; // Typed by hand, with a stray percent sign.
  }
}

export function currentRoute() {
  const [, section, name, query] = location.hash.match(/^#?\/?([^/?]*)(?:\/([^?]*))?\??(.*)$/s);
  return {
    section,
    name: name === undefined ? undefined : decoded(name),
    query: Object.fromEntries(new URLSearchParams(query)),
  };
}

export function isShowing(section, name) {
  const route = currentRoute();
  return route.section === section && route.name === name;
}

export function href(section, name, query = {}) {
  const tail = name === undefined ? "" : `/${encodeURIComponent(name)}`;
  return `#/${section}${tail}${queryOf(query)}`;
}

/** The same page with other choices. An empty one is dropped. Back skips those made in passing. */
export function choose(changes, isInPassing = false) {
  const { section, name, query } = currentRoute();
  const kept = Object.entries({ ...query, ...changes }).filter(([, value]) => value);
  const address = href(section, name, Object.fromEntries(kept));
  // The same choice again loads the page again.
  if (isInPassing || address === href(section, name, query)) {
    history.replaceState(null, "", address);
    dispatchEvent(new Event("hashchange"));
  } else location.hash = address;
}
