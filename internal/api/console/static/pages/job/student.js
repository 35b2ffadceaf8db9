// Whose submission a job graded.
import { largestGradebook } from "../gradebook.js";

/**
 * A grading job has the download's name for its student. If the roster has another, that is on a record job of the batch.
 * @param {Page} page @param {string} batch @param {string} grading @param {string} submission
 */
async function findRosterName(page, batch, grading, submission) {
  // Most jobs have no such record, which is quicker to find out than to list their batch.
  const query = new URLSearchParams(["record=student", `grading=${grading}`, `submission=${submission}`].map((label) => ["label", label]));
  if (!(await page.api.get("JobPage", "jobs", query)).jobs.length) return undefined;
  const { jobs } = await page.api.get("JobPage", `batches/${encodeURIComponent(batch)}/jobs`, { limit: largestGradebook });
  return jobs.find(({ labels }) => labels?.record === "student" && labels.submission === submission)?.labels?.name;
}

/** Returns the name that the gradebook shows, if the job is a student's. @param {Page} page @param {SeenJob} job */
export function useStudentName(page, job) {
  const { student, student_name: name, submission, grading, copy_of: original } = job.labels ?? {};
  if (original) return undefined;
  const batch = page.query.get("batch") ?? job.batch;
  const inRoster = page.may("read") && batch && grading && submission ? page.use("roster name", () => findRosterName(page, batch, grading, submission)).value : undefined;
  return [inRoster, name, student, submission].find(Boolean);
}
