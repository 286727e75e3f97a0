/* The workspace's projects. */

import { get } from "../api.js";
import { fill, h } from "../dom.js";
import { counted } from "../format.js";
import { pageHead } from "../parts/layout.js";
import { load } from "../parts/states.js";
import { Project } from "../project.js";
import start from "./start.js";

export default function home() {
  const element = h("div");
  load(element, async () => {
    const [{ folder, projects }, jobs] = await Promise.all([get("workspace"), get("jobs")]);
    if (!projects.length) return start();
    const create = h("a.button.primary", { href: "#//new" }, "New project");
    const cards = projects.map((name) => card(new Project(name), jobs));
    return h("div.page.narrow", pageHead("Projects", folder, create), h("div.projects", cards));
  });
  return element;
}

function card(project, jobs) {
  const about = h("p.muted", jobs.find((job) => job.project === project.name)?.title);
  if (!about.textContent) {
    project.get("pulse").then(
      ({ messages, version }) =>
        fill(about, counted(messages, "message"), version && `, version ${version}`),
      (error) => fill(about, error.message),
    );
  }
  return h("a.card", { href: project.link("intents") }, h("h2", project.name), about);
}
