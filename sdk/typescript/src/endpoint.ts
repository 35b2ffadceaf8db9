// Finds the API's URL and the key that belongs to it.

import { readFileSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";

import { ConfigurationError } from "./errors.js";

const urlVariable = "SANDTRAIL_API_URL";
const keyVariable = "SANDTRAIL_API_KEY";

export interface Endpoint {
  url: string;
  key: string;
  /** Where the URL came from, for error messages. */
  source: string;
}

/** A key that was set for one URL is never sent to another, and `worker dev` is used only if neither is given. */
export function findEndpoint(givenURL: string | undefined, givenKey: string | undefined): Endpoint {
  const variableURL = (process.env[urlVariable] ?? "").replace(/\/+$/, "");
  const url = givenURL?.replace(/\/+$/, "") || variableURL;
  const source = givenURL ? "the option url" : urlVariable;
  const variableKeyApplies = variableURL === "" || variableURL === url;
  const key = givenKey || (variableKeyApplies ? process.env[keyVariable] : undefined);
  if (url && key) return checked({ url, key, source });
  if (url) {
    const advice = variableKeyApplies ? ` or set ${keyVariable}` : `, because ${keyVariable} belongs to ${urlVariable}`;
    throw new ConfigurationError(`there is no key for the URL from ${source}: pass apiKey${advice}`);
  }
  if (key) throw new ConfigurationError(`there is an API key but no URL: pass url or set ${urlVariable}`);
  return checked(devEndpoint());
}

function checked(endpoint: Endpoint): Endpoint {
  if (!/^https?:\/\/[^?#@]+$/i.test(endpoint.url) || !URL.canParse(endpoint.url)) {
    throw new ConfigurationError(`the URL from ${endpoint.source} must have the form http(s)://HOST[:PORT][/PATH]`);
  }
  if (/[^!-~]/.test(endpoint.key)) throw new ConfigurationError("the API key has a space, a line break or another character that no key has");
  return endpoint;
}

function devEndpoint(): Endpoint {
  const path = join(process.env.XDG_STATE_HOME || join(homedir(), ".local", "state"), "sandtrail", "dev", "env");
  try {
    const text = readFileSync(path, "utf8");
    const variable = (name: string): string => {
      const value = new RegExp(`^export ${name}='(.*)'$`, "m").exec(text)?.[1];
      if (!value) throw new Error(`${path} has no ${name}`);
      return value.replaceAll(`'\\''`, "'");
    };
    return { url: variable(urlVariable), key: variable(keyVariable), source: `\`worker dev\`, in ${path}` };
  } catch (cause) {
    throw new ConfigurationError(`no API was found: start \`worker dev\`, or set ${urlVariable} and ${keyVariable} (${String(cause)})`);
  }
}
