// The types that all of the console's modules share. `make lint-console` makes openapi.d.ts from openapi.json.

type Api = WithoutNullLists<import("./openapi").components["schemas"]>;

/** openapi.json lets every list be null, since a slice can be in Go. The routes that the console reads send empty lists. */
type WithoutNullLists<T> = [NonNullable<T>] extends [(infer Item)[]]
  ? WithoutNullLists<Item>[] | Extract<T, undefined>
  : T extends object ? { [Field in keyof T]: WithoutNullLists<T[Field]> } : T;

/** A description of an element, which `render` makes real. */
interface Markup {
  tag: string;
  attributes: Attributes;
  children: Child[];
}

/** What an element may hold. A string is always text, and false, null, undefined and "" stand for nothing. */
type Child = Markup | string | number | false | null | undefined | Child[];

interface Handlers {
  onclick?: (event: MouseEvent) => void;
  onkeydown?: (event: KeyboardEvent) => void;
  oninput?: (event: Event & { target: HTMLInputElement }) => void;
  onchange?: (event: Event & { target: HTMLInputElement }) => void;
  onsubmit?: (event: SubmitEvent & { target: HTMLFormElement }) => void;
}

interface Attributes extends Handlers {
  /** Tells an element from its siblings when their order changes. An element whose key changes is made anew. */
  key?: string | number;
  /** Is called once the new element is in the document. */
  mounted?: (element: HTMLElement) => void;
  /** Keeps the element scrolled to its end as it grows, unless the user has scrolled away. */
  followsEnd?: boolean;
  [name: string]: string | number | boolean | null | undefined | ((argument: never) => void);
}

type Page = import("./static/lib/page.js").Page;

/** Describes a page as it is now. It is called again after each change. */
type View = (page: Page) => Child;

type Query = URLSearchParams | Record<string, string | number | boolean | undefined>;

type Tone = "good" | "bad" | "warn" | "busy" | "idle";

/** A table's columns: by each heading, the function that gives a row's cell. One that is false is left out. */
type Columns<Row> = Record<string, ((row: Row) => Child) | false>;

/** A job as far as a key may see it: its result needs the scope read, and its record the scope audit. */
type SeenJob = Partial<Api["AuditJob"]> & Partial<Api["Result"]> & { status: string };

declare module "*/vendor/xterm.mjs" {
  export { Terminal } from "@xterm/xterm";
}

declare module "*/vendor/addon-fit.mjs" {
  export { FitAddon } from "@xterm/addon-fit";
}
