// Keeps one piece of data loaded: it polls, outlasts outages, and knows how old its value is.
import { isFinal } from "./api.js";
import { redraw } from "./dom.js";

const retryDelay = 1500;
/** How long a poll may take before the value that it is to replace counts as out of date. */
const slowAnswer = 5000;

/**
 * @template T
 * @typedef {object} Loading
 * @property {number} [every] Load again this many milliseconds after each answer.
 * @property {(value: T) => boolean} [until] Stop polling once this holds.
 * @property {string | number | boolean} [version] Load again whenever this changes.
 */

/** @template T */
export class Resource {
  /** @type {T | undefined} */
  value;
  /** Why the last try failed. @type {Error | undefined} */
  error;
  loadedAt = 0;
  /** Whether the value may still change. */
  polling = false;
  #askedAt = Infinity;
  #outdated = false;
  #wake = () => {};

  /** @param {AbortSignal} signal @param {() => Promise<T>} load @param {Loading<T>} loading */
  constructor(signal, load, loading) {
    this.load = load;
    this.loading = loading;
    void this.#keep(signal);
  }

  /** Whether a newer value should have come by now. */
  get stale() {
    return this.error !== undefined || (this.polling && Date.now() - this.#askedAt > slowAnswer);
  }

  refresh() {
    this.#outdated = true;
    this.#wake();
  }

  /** @param {AbortSignal} signal */
  async #keep(signal) {
    while (!signal.aborted) {
      const delay = await this.#try();
      redraw();
      if (this.#outdated) continue;
      await new Promise((resolve) => {
        this.#wake = () => resolve(undefined);
        if (delay) setTimeout(this.#wake, delay);
      });
      if (document.hidden) await new Promise((resolve) => document.addEventListener("visibilitychange", resolve, { once: true, signal }));
    }
  }

  /** Loads once, and returns how long to wait before the next time, if there is to be one. */
  async #try() {
    this.#outdated = false;
    this.#askedAt = Date.now();
    try {
      this.value = await this.load();
      this.error = undefined;
      this.loadedAt = Date.now();
      this.polling = this.loading.every !== undefined && !this.loading.until?.(this.value);
      return this.polling ? this.loading.every : undefined;
    } catch (error) {
      this.error = /** @type {Error} */ (error);
      return isFinal(error) ? undefined : retryDelay;
    } finally {
      this.#askedAt = Infinity;
    }
  }
}
