// The two searches: of jobs, and of security events. Their filters live in the address, so a search can be shared.
import { badge, batchLink, duration, fill, h, heading, jobLink, labels, link, pairs, soft, table, visible, when, words } from "./dom.js";

const pageSize = 50;
const statuses = "queued running succeeded failed timed_out out_of_memory output_limit compile_failed setup_failed cancelled rejected error".split(" ");
const eventTypes = "network_denied syscall_denied limit_exceeded secret_masked code_hash_mismatch policy_rejected".split(" ");

// Each field is [name, label, a placeholder or a list of choices].
function filters(path, query, fields) {
  const onsubmit = (event) => {
    event.preventDefault();
    const { id, ...given } = Object.fromEntries([...new FormData(event.target)].map(([name, value]) => [name, value.trim()]).filter(([, value]) => value));
    location.hash = id ? link(`jobs/${encodeURIComponent(id)}`) : link(path, given);
  };
  const control = (name, hint) => Array.isArray(hint)
    ? h("select", { name }, h("option", { value: "" }, "any"), hint.map((value) => h("option", { value, selected: value === query.get(name) }, words(value))))
    : h("input", { name, placeholder: hint, value: query.get(name), spellcheck: "false", autocomplete: "off" });
  return h("form", { class: "filters", role: "search", onsubmit },
    fields.filter(Boolean).map(([name, label, hint]) => h("label", null, label, control(name, hint))),
    h("button", { class: "primary" }, "Search"));
}

function results(path, query, cursor, rows) {
  const { cursor: paged, ...first } = Object.fromEntries(query);
  return [
    h("div", { class: "panel" }, rows),
    h("div", { class: "row" },
      paged && h("a", { class: "button", href: link(path, first) }, "Newest"),
      cursor && h("a", { class: "button", href: link(path, { ...first, cursor }) }, "Older")),
  ];
}

export async function jobsPage(page, session, query) {
  const [audits, everyone] = [session.may("audit"), session.key.tenant === "*"];
  fill(page, heading("Jobs"), filters("jobs", query, [
    ["label", "Label", "name=value"], ["status", "Status", statuses],
    audits && everyone && ["tenant", "Tenant", "any"], audits && ["actor", "Actor", "any"], audits && ["since", "Since", "7d or 2026-03-01"],
    audits ? ["hash", "Hash of a file", "8 digits or more"] : ["key", "Key", "any"], ["batch", "Batch", "its whole id"], ["id", "Go to a job", "its whole id"],
  ]));
  const asked = { ...Object.fromEntries(query), limit: pageSize };
  const found = await (audits ? session.get("audit/jobs", asked) : session.get("jobs", { ...asked, order: "newest" }));
  page.append(...results("jobs", query, found.next_cursor, table(found.jobs, {
    Job: (j) => jobLink(j.job_id ?? j.id),
    Status: (j) => [badge(j.verdict ?? j.status), j.erased_at && soft(" erased")],
    Runtime: (j) => j.runtime,
    ...(audits && everyone && { Tenant: (j) => visible(j.tenant) }),
    ...(audits && { Actor: (j) => visible(j.actor ?? "") }),
    Submitted: (j) => when(j.submitted_at),
    "Ended after": (j) => j.finished_at && duration(new Date(j.finished_at) - new Date(j.submitted_at)),
    Batch: (j) => batchLink(j.batch),
    Labels: (j) => labels(j.labels),
  }, query.size ? "No job matches." : "No jobs yet. Try: enqueue run -r python -e 'print(6 * 7)'")));
}

export async function securityPage(page, session, query) {
  const everyone = session.key.tenant === "*";
  fill(page, heading("Security events"), filters("security", query, [
    ["label", "Label", "name=value"], ["type", "Type", eventTypes], everyone && ["tenant", "Tenant", "any"],
    ["actor", "Actor", "any"], ["since", "Since", "7d or 2026-03-01"],
  ]));
  const found = await session.get("audit/security-events", { ...Object.fromEntries(query), limit: pageSize });
  page.append(...results("security", query, found.next_cursor, table(found.events, {
    Time: (e) => when(e.occurred_at),
    Type: (e) => badge(e.type),
    Job: (e) => jobLink(e.job_id),
    ...(everyone && { Tenant: (e) => visible(e.tenant) }),
    Actor: (e) => visible(e.actor ?? ""),
    Detail: (e) => pairs(e.detail),
  }, "No security event matches.")));
}
