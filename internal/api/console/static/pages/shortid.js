// Opens a job or a batch by the short id that lists show.
import { link } from "../lib/address.js";
import { h } from "../lib/dom.js";
import { visible } from "../lib/format.js";
import { heading, notice } from "../parts/basics.js";

const wholeID = /^[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}$/i;

/** @param {Page} page */
async function findIDs(page) {
  const query = { id: page.id, limit: 20 };
  const ids = page.may("read")
    ? (await page.api.get("JobPage", "jobs", query)).jobs.map((job) => (page.section === "jobs" ? job.id : job.batch))
    : (await page.api.get("AuditPage", "audit/jobs", query)).jobs.map((job) => job.job_id);
  const ending = page.id.toLowerCase().replaceAll("-", "");
  const matches = [...new Set(ids)].filter((id) => id?.replaceAll("-", "").endsWith(ending));
  if (matches.length === 1) location.replace(link(`${page.section}/${matches[0]}`, page.query));
  return matches;
}

/** @param {View} view @returns {View} */
export const withWholeID = (view) => (page) => {
  if (wholeID.test(page.id)) return view(page);
  const ids = page.use("ids", () => findIDs(page)).value;
  return [
    heading(page, `Find ${visible(page.id)}`),
    ids?.length === 0 && notice("idle", "No id ends like that."),
    ids && ids.length > 1 && [notice("idle", "Several ids end like that."), ids.map((id) => h("a", { class: "id", href: link(`${page.section}/${id}`) }, id))],
  ];
};
