// Calls the API. The key stays in this tab's session storage, and is sent only as a header.
import { withQuery } from "./address.js";

const storageKey = "sandtrail.key";
/** How long a read may go unanswered before it is given up, so that it can be tried again. */
const readTimeout = 30_000;

const authorization = () => ({ Authorization: `Bearer ${sessionStorage.getItem(storageKey)}` });

export const signedIn = () => sessionStorage.getItem(storageKey) !== null;
/** @param {string} key */
export const signIn = (key) => sessionStorage.setItem(storageKey, key.replace(/[^!-~]/g, ""));
export const signOut = () => sessionStorage.removeItem(storageKey);

/** Signs out at once, and then has the server revoke the key if single sign-on made it. Reports whether the server confirmed. */
export async function endSession() {
  const headers = authorization();
  signOut();
  const response = await fetch("../auth/logout", { method: "POST", headers, keepalive: true, signal: AbortSignal.timeout(readTimeout) }).catch(() => undefined);
  return response?.status === 204 || response?.status === 401;
}

export class Refusal extends Error {
  /** @param {number} status @param {Partial<Api["Problem"]>} problem */
  constructor(status, problem) {
    super(problem.detail ?? `The server answered ${status}.`);
    this.status = status;
  }
}

/** Reports whether asking again would get the same answer. @param {unknown} error */
export const isFinal = (error) => error instanceof Refusal && error.status < 500 && error.status !== 429;

/** Client makes calls until its signal ends them. */
export class Client {
  /** @param {AbortSignal} signal */
  constructor(signal) {
    this.signal = signal;
  }

  /** @param {string} path @param {RequestInit} [options] */
  async request(path, options) {
    const headers = { ...authorization(), Prefer: "file-blobs" };
    const response = await fetch(`../v1/${path}`, { signal: this.signal, headers, ...options }).catch((/** @type {unknown} */ cause) => {
      throw new Error("The server does not answer.", { cause });
    });
    if (response.ok) return response;
    throw new Refusal(response.status, /** @type {Partial<Api["Problem"]>} */ (await readJSON(response).catch(() => ({}))));
  }

  /**
   * @template {keyof Api} Schema
   * @param {Schema} _schema The name that openapi.json gives the answer's type.
   * @param {string} path @param {Query} [query]
   */
  async get(_schema, path, query) {
    const response = await this.request(withQuery(path, query), { signal: AbortSignal.any([this.signal, AbortSignal.timeout(readTimeout)]) });
    return /** @type {Api[Schema]} */ (await readJSON(response));
  }

  /** @template {keyof Api} Schema @param {Schema} _schema @param {string} path @param {object} [body] */
  async post(_schema, path, body) {
    return /** @type {Api[Schema]} */ (await readJSON(await this.request(path, { method: "POST", body: JSON.stringify(body) })));
  }

  /** @param {string} path */
  openSocket(path) {
    return new WebSocket(new URL(`../v1/${path}`, location.href).href.replace(/^http/, "ws"), ["sandtrail", `bearer.${sessionStorage.getItem(storageKey)}`]);
  }

  /** Returns the start of a file, and reads no more of it. @param {string} path @param {number} limit */
  async head(path, limit) {
    const reader = (await this.request(path)).body?.getReader();
    const pieces = [];
    for (let size = 0, piece; size < limit && (piece = (await reader?.read())?.value); size += piece.length) pieces.push(piece);
    await reader?.cancel();
    return new Blob(pieces).slice(0, limit);
  }

  /** Saves a file. It goes on if the user leaves the page. @param {string} path @param {string} name */
  async download(path, name) {
    const content = await (await this.request(path, { signal: null })).blob();
    const url = URL.createObjectURL(new Blob([content], { type: "application/octet-stream" }));
    Object.assign(document.createElement("a"), { href: url, download: name }).click();
    setTimeout(() => URL.revokeObjectURL(url), 60_000);
  }
}

/** @type {(text: string) => unknown} */
export const parseJSON = JSON.parse;
/** @type {(response: Response) => Promise<unknown>} */
export const readJSON = (response) => response.json();
