/* The open project. It fires "change" when the project has changed, here or anywhere else. */

import * as api from "./api.js";
import { follow } from "./jobs.js";

export const OTHER = { id: 0, name: "other" };

export class Project extends EventTarget {
  pulse = null;
  #answers = new Map();
  #changes = new Set();
  #labelling = null;

  constructor(name) {
    super();
    this.name = name;
  }

  #path = (path) => `projects/${encodeURIComponent(this.name)}/${path}`;
  get = (path) => api.get(this.#path(path));
  post = (path, body) => api.post(this.#path(path), body);
  download = (file) => api.download(this.#path(file), `${this.name}-${file}`);

  link(page, query = {}) {
    const search = new URLSearchParams(query).toString();
    return `#/${encodeURIComponent(this.name)}/${page}${search && `?${search}`}`;
  }

  get isChanging() {
    return this.#changes.size > 0;
  }

  /** An answer that holds until the project changes. */
  kept(path) {
    if (!this.#answers.has(path)) {
      const answer = this.get(path);
      this.#answers.set(path, answer);
      answer.catch(() => this.#answers.delete(path));
    }
    return this.#answers.get(path);
  }

  /** The same for an answer that rests on the labels. */
  async figures(path) {
    await this.labelled();
    return this.kept(path);
  }

  /** Runs a job that changes the project, and gives its result. */
  async change(path, body) {
    const job = this.post(path, body).then(follow);
    this.#changes.add(job);
    try {
      return await job;
    } finally {
      this.#changes.delete(job);
      await this.check();
    }
  }

  async check() {
    const before = this.pulse;
    this.pulse = await this.get("pulse");
    if (before && before.stamp !== this.pulse.stamp) {
      this.#answers.clear();
      this.dispatchEvent(new Event("change"));
    }
  }

  /** Labels what was edited, as a job with progress. A page's own request would just hang. */
  async labelled() {
    if (this.pulse.is_labelled) return;
    this.#labelling ??= this.#label().finally(() => (this.#labelling = null));
    await this.#labelling;
  }

  async #label() {
    await Promise.allSettled(this.#changes);
    await this.check();
    if (!this.pulse.is_labelled) await this.change("label");
  }
}
