// One visit to a page: its address, its data, its state and its actions. All of them end when the user leaves it.
import { currentAddress } from "./address.js";
import { Client } from "./api.js";
import { redraw } from "./dom.js";
import { Resource } from "./resource.js";

export class Page {
  title = "";
  /** Why the user's last action failed. It stays until it is dismissed, or the next action starts. @type {Error | undefined} */
  fault;
  /** The resources that the view has asked for since this was last cleared. @type {Set<Pick<Resource<never>, "error" | "stale" | "polling" | "loadedAt" | "refresh">>} */
  inUse = new Set();
  /** @type {Map<string, unknown>} */
  #kept = new Map();
  /** What remember has returned, in this visit or in an earlier one to the same entry of the history. @type {Record<string, object>} */
  #remembered = { .../** @type {object | null} */ (history.state) };
  #address = location.href;
  /** @type {Set<string>} */
  #busy = new Set();

  /** @param {AbortSignal} signal @param {Api["ApikeyKey"] | undefined} key That of the visit before, until it has been read again. */
  constructor(signal, key) {
    const { section, id, query } = currentAddress();
    this.section = section;
    this.id = id;
    this.query = query;
    this.api = new Client(signal);
    this.key = key;
  }

  /** Reports whether the key has one of the scopes. @param {string[]} scopes */
  may(...scopes) {
    return scopes.some((scope) => this.key?.scopes.includes(scope));
  }

  get seesAllTenants() {
    return this.key?.tenant === "*";
  }

  /** Returns what was made for a name, the first time that it was asked for. @template T @param {string} name @param {() => T} make */
  keep(name, make) {
    if (!this.#kept.has(name)) this.#kept.set(name, make());
    return /** @type {T} */ (this.#kept.get(name));
  }

  /** Is keep for the user's choices, which come back after Back or a reload. @template {object} T @param {string} name @param {T} initial It must be plain data. */
  remember(name, initial) {
    return /** @type {T} */ (this.#remembered[name] ??= initial);
  }

  /** Stores those choices in the browser's history, unless the user has left the page already. */
  saveChoices() {
    if (location.href === this.#address && JSON.stringify(history.state ?? {}) !== JSON.stringify(this.#remembered)) history.replaceState(this.#remembered, "");
  }

  /**
   * Returns the data with a name, and starts loading it if it is new. The frame tells the user of its faults and its age.
   * @template T @param {string} name @param {() => Promise<T>} load @param {import("./resource.js").Loading<T>} [loading]
   */
  use(name, load, loading = {}) {
    const resource = this.keep(`resource ${name}`, () => new Resource(this.api.signal, load, loading));
    const outdated = resource.loading.version !== loading.version;
    Object.assign(resource, { load, loading });
    if (outdated) resource.refresh();
    this.inUse.add(resource);
    return resource;
  }

  /** @param {string} name */
  isBusy(name) {
    return this.#busy.has(name);
  }

  /** Does what the user asked for, unless the action with that name is under way. @param {string} name @param {() => Promise<unknown>} action */
  act(name, action) {
    if (this.isBusy(name)) return;
    this.#busy.add(name);
    this.fault = undefined;
    void action().catch((/** @type {Error} */ error) => (this.fault = error)).finally(() => {
      this.#busy.delete(name);
      for (const resource of this.inUse) if (resource.polling) resource.refresh();
      redraw();
    });
  }
}
