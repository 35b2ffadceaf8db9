// Calls the API. The key stays in this tab's session storage, and is sent only as a header.

const slot = "sandtrail.key";

export const signedIn = () => sessionStorage.getItem(slot) !== null;
export const signIn = (key) => sessionStorage.setItem(slot, key.trim());
export const signOut = () => sessionStorage.removeItem(slot);

export class Refusal extends Error {
  constructor(status, problem) {
    super(problem.detail ?? `the server answered ${status}`);
    this.status = status;
  }
}

// Session is what one page may ask, until its signal says that the user has left it.
export class Session {
  constructor(signal, key) {
    this.signal = signal;
    this.key = key;
  }

  may(scope) {
    return this.key.scopes.includes(scope);
  }

  async request(path, method = "GET") {
    const response = await fetch(`../v1/${path}`, { method, signal: this.signal, headers: { Authorization: `Bearer ${sessionStorage.getItem(slot)}` } });
    if (!response.ok) throw new Refusal(response.status, await response.json().catch(() => ({})));
    return response;
  }

  async get(path, query = {}) {
    return (await this.request(`${path}?${new URLSearchParams(query)}`)).json();
  }

  async download(path, name) {
    const url = URL.createObjectURL(new Blob([await (await this.request(path)).blob()], { type: "application/octet-stream" }));
    Object.assign(document.createElement("a"), { href: url, download: name }).click();
    setTimeout(() => URL.revokeObjectURL(url), 60_000);
  }

  async sleep(ms) {
    await new Promise((resolve) => setTimeout(resolve, ms));
    this.signal.throwIfAborted();
  }

  // keep calls refresh until it returns true. After its first success it outlasts faults, of which it tells onFault.
  async keep(ms, refresh) {
    for (let done = await refresh(); !done; ) {
      await this.sleep(ms);
      if (document.hidden) continue;
      try {
        done = await refresh();
        this.onFault(null);
      } catch (error) {
        if (final(error)) throw error;
        this.onFault(error);
      }
    }
  }

  // follow yields a job's output to its end. It resumes if the connection breaks.
  async *follow(id) {
    for (let after = 0; ; await this.sleep(1000)) {
      try {
        const reader = (await this.request(`jobs/${id}/events?after=${after}`)).body.pipeThrough(new TextDecoderStream()).getReader();
        for (let rest = "", piece; !(piece = await reader.read()).done; ) {
          const blocks = (rest + piece.value).split("\n\n");
          rest = blocks.pop();
          for (const block of blocks) {
            if (block.startsWith("event: end")) return;
            if (!block.includes("event: output")) continue;
            const event = JSON.parse(block.slice(block.indexOf("data: ") + 6));
            after = event.seq;
            yield event;
          }
        }
      } catch (error) {
        if (final(error)) throw error;
      }
    }
  }
}

const final = (error) => error.name === "AbortError" || (error.status < 500 && error.status !== 429);
