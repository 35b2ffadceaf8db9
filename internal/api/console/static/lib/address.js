// Addresses, of the console's pages and of the API's routes.

/** Leaves out the parameters that have no value. @param {string} path @param {Query} [query] */
export function withQuery(path, query = {}) {
  const given = query instanceof URLSearchParams ? [...query] : Object.entries(query);
  const text = new URLSearchParams(given.filter(([, value]) => value !== undefined && value !== "").map(([name, value]) => [name, String(value)])).toString();
  return text ? `${path}?${text}` : path;
}

/** @param {string} path @param {Query} [query] */
export const link = (path, query) => withQuery(`#/${path}`, query);

/** Returns a copy of a query with some parameters set, or removed if undefined. @param {URLSearchParams} query @param {Record<string, string | undefined>} changes */
export function changed(query, changes) {
  const copy = new URLSearchParams(query);
  for (const [name, value] of Object.entries(changes)) {
    if (value === undefined) copy.delete(name);
    else copy.set(name, value);
  }
  return copy;
}

/** @param {string} path */
export const encodePath = (path) => path.split("/").map(encodeURIComponent).join("/");

/** Opens a page, and loads it afresh if it is the one that is open. @param {string} address */
export function go(address) {
  if (address === location.hash) dispatchEvent(new HashChangeEvent("hashchange"));
  else location.hash = address;
}

export function currentAddress() {
  const [, section = "", id = "", query = ""] = /^#\/([^/?]*)(?:\/([^?]*))?(?:\?(.*))?$/.exec(location.hash) ?? [];
  return { section, id: new URLSearchParams(`id=${id}`).get("id") ?? "", query: new URLSearchParams(query) };
}
