// Addresses for a workspace's ports. They open in a tab of their own, on another origin than the console's.
import { h } from "../../lib/dom.js";
import { padded, panel, when } from "../../parts/basics.js";
import { action, field, form, input, select } from "../../parts/controls.js";
import { table } from "../../parts/table.js";

/** @param {Page} page @param {string} route */
export function previewsTab(page, route) {
  const made = page.keep("previews", () => /** @type {(Api["Preview"] & { port: number })[]} */ ([]));
  /** @param {(name: string) => string} value */
  async function create(value) {
    const port = Number(value("port"));
    made.unshift({ port, ...(await page.api.post("Preview", `${route}/previews`, { port, lifetime: value("lifetime") })) });
  }
  async function revoke() {
    await page.api.request(`${route}/previews`, { method: "DELETE" });
    made.length = 0;
  }
  return panel("Previews", [
    padded(form(page, "Make a preview", create,
      field("Port", input({ name: "port", type: "number", min: 1, max: 65535, value: 8000, required: true })),
      field("Lasts", select({ name: "lifetime" }, [["15m", "15 minutes"], ["1h", "An hour"], ["24h", "A day"]], "1h")))),
    table(made, {
      Port: ({ port }) => port, Expires: (preview) => when(preview.expires_at),
      Address: ({ url }) => h("a", { href: url, target: "_blank", rel: "noopener noreferrer" }, url),
    }, { none: "Anyone who has a preview's address can reach the port. An address is shown only when it is made.", key: ({ url }) => url }),
  ], action(page, "Revoke all", revoke, { confirm: "End all of this workspace's previews?" }));
}
