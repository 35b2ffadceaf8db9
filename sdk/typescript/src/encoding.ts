// Turns a job into the API's JSON, and uploads the contents that are too large to travel in it.

import { createHash } from "node:crypto";
import { inspect } from "node:util";

import type { API } from "./api.js";
import type { Content } from "./inputs.js";
import type { StoredContent } from "./models.js";

type Form = "text" | "base64" | "blob";

const maxInline = 1 << 20;
const suffixes: Record<Form, string> = { text: "", base64: "_base64", blob: "_blob" };
const fileFields: Record<Form, string> = { text: "files", base64: "files_base64", blob: "file_blobs" };

/** fetch would send any other value as its text, such as "[object Object]". */
export function asBody(content: Content): Content {
  if (isContent(content)) return content;
  throw new TypeError("content must be a string, a Uint8Array or a Blob");
}

function isContent(value: unknown): value is Content {
  return typeof value === "string" || value instanceof Uint8Array || value instanceof Blob;
}

function isObject(value: unknown): value is object {
  return typeof value === "object" && value !== null && Object.prototype.toString.call(value) === "[object Object]";
}

/** JSON.stringify would write these values as null or {}, which the API takes for the default. */
export function toJSON(fields: object): string {
  return JSON.stringify(fields, (name, value: unknown) => {
    const isContainer = value === null || Array.isArray(value) || isObject(value);
    if ((typeof value === "number" && !Number.isFinite(value)) || typeof value === "function" || (typeof value === "object" && !isContainer)) {
      throw new TypeError(`${name} cannot be ${inspect(value, { depth: -1 })}`);
    }
    return value;
  });
}

/** Sends the content only if the tenant lacks it. */
export async function upload(api: API, content: Content): Promise<StoredContent> {
  const body = new Blob([asBody(content)]);
  const hash = createHash("sha256");
  for await (const chunk of body.stream()) hash.update(chunk as Uint8Array);
  const stored = { sha256: hash.digest("hex"), size: body.size };
  const missing = await api.json<{ contents: StoredContent[] | null }>({ route: "POST /v1/contents/missing", body: toJSON({ contents: [stored] }) });
  if (missing.contents?.length) await api.call({ route: "POST /v1/contents", body, contentType: "application/octet-stream" });
  return stored;
}

/** Encodes a job, a test, a checker or its program. What it does not know is passed on, for the API to refuse. */
export async function encode(api: API, fields: object, blobs = true): Promise<Record<string, unknown>> {
  const encoded = new Map<string, unknown>();
  const set = (name: string, value: unknown): void => {
    if (encoded.has(name)) throw new TypeError(`${name} is given twice, once by itself and once through the field that takes any content`);
    encoded.set(name, value);
  };
  for (const [name, value] of Object.entries(fields) as [string, unknown][]) {
    if (name === "code" || name === "stdin" || name === "expected") {
      const [form, content] = await encodeContent(api, value, blobs && name !== "code");
      set(name + suffixes[form], content);
    } else if (name === "files" && isObject(value)) {
      const files: Record<Form, [string, unknown][]> = { text: [], base64: [], blob: [] };
      for (const [path, file] of Object.entries(value)) {
        if (!isContent(file) && !isObject(file)) throw new TypeError(`the file ${JSON.stringify(path)} must be a string, a Uint8Array or a Blob`);
        const [form, content] = await encodeContent(api, file, blobs);
        files[form].push([path, content]);
      }
      for (const form of ["text", "base64", "blob"] as const) {
        if (files[form].length > 0) set(fileFields[form], Object.fromEntries(files[form]));
      }
    } else if (name === "tests" && Array.isArray(value)) {
      const tests: unknown[] = [];
      for (const test of value) tests.push(isObject(test) ? await encode(api, test) : test);
      set(name, tests);
    } else {
      set(name, (name === "checker" || name === "program") && isObject(value) ? await encode(api, value, false) : value);
    }
  }
  return Object.fromEntries(encoded);
}

async function encodeContent(api: API, value: unknown, blobs: boolean): Promise<[Form, unknown]> {
  if (blobs && isContent(value) && (value instanceof Blob || value.length > maxInline)) return ["blob", await upload(api, value)];
  if (value instanceof Uint8Array) return ["base64", Buffer.from(value).toString("base64")];
  return [isObject(value) ? "blob" : "text", value];
}
