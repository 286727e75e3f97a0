/* Following the server's jobs, with their progress in the top bar. */

import { get } from "./api.js";
import { fill, h } from "./dom.js";
import { percent } from "./format.js";

const running = new Map();

/** The job's result. Its failure is thrown, with `isConflict` where a file had changed. */
export async function follow(job, onProgress) {
  try {
    while (!job.ended) {
      running.set(job.id, job);
      showActivity();
      onProgress?.(job);
      job = await get(`jobs/${job.id}`);
    }
  } finally {
    running.delete(job.id);
    showActivity();
  }
  if (job.error) throw Object.assign(new Error(job.error), { isConflict: job.is_conflict });
  return job.result;
}

function showActivity() {
  const [job] = [...running.values()].slice(-1);
  const step = job?.steps.findLast((each) => !each.ended);
  const share = step?.total ? ` ${percent(step.done / step.total, 0)}` : "";
  const detail = step && h("span.muted", step.title + share);
  fill(document.getElementById("activity"), job && [h("span.spinner"), job.title, detail]);
}
