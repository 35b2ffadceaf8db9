// Turns the API's JSON into results and events whose contents are bytes.

import type { JobEvent, Result } from "./models.js";

type Texts = Record<string, string>;

export function decodeResult(json: string | Buffer): Result {
  const { files = {}, files_base64 = {}, ...rest } = JSON.parse(json.toString()) as Omit<Result, "files"> & { files?: Texts; files_base64?: Texts };
  const decode = (texts: Texts, encoding: BufferEncoding): [string, Buffer][] =>
    Object.entries(texts).map(([path, text]) => [path, Buffer.from(text, encoding)]);
  return { ...rest, files: Object.fromEntries([...decode(files, "utf8"), ...decode(files_base64, "base64")]) };
}

export function decodeEvent(json: string): JobEvent {
  const { data_base64, ...rest } = JSON.parse(json) as Omit<JobEvent, "data"> & { data_base64: string };
  return { ...rest, data: Buffer.from(data_base64, "base64") };
}
