/* The frame around the pages: which one shows, and noticing changes made elsewhere.
 *
 * A project's page is a function from the project to {element, show(query)}. `show` is called when
 * the page opens, when the address's query changes, and when the project does.
 */

import { get, takeToken } from "./api.js";
import { fill, h } from "./dom.js";
import { follow } from "./jobs.js";
import analysis from "./pages/analysis.js";
import home from "./pages/home.js";
import intents from "./pages/intents.js";
import review from "./pages/review.js";
import rules from "./pages/rules.js";
import start from "./pages/start.js";
import tryIt from "./pages/try.js";
import versions from "./pages/versions.js";
import { closeDialogs } from "./parts/dialogs.js";
import { failure, notice, waiting } from "./parts/states.js";
import { Project } from "./project.js";

const CHECK_EVERY = 2000; // milliseconds
const PAGES = {
  intents: ["Intents", intents],
  rules: ["Rules", rules],
  analysis: ["Analysis", analysis],
  versions: ["Versions", versions],
  review: ["Review", review],
  try: ["Try it", tryIt],
};
const [main, navigation, trouble] = ["page", "navigation", "trouble"].map((id) =>
  document.getElementById(id),
);
let project = null;
let open = null;

function place() {
  const [path, search] = location.hash.split("?");
  const [, name = "", page = ""] = path.split("/").map(decodeURIComponent);
  return { name, page, query: Object.fromEntries(new URLSearchParams(search)) };
}

function route() {
  takeToken();
  closeDialogs();
  const { name, page, query } = place();
  if (!name) return showWorkspacePage(page === "new" ? start(query.project) : home());
  if (project?.name !== name) return openProject(name);
  const key = Object.hasOwn(PAGES, page) ? page : "intents";
  if (open?.key !== key) {
    open = { key, ...PAGES[key][1](project) };
    fill(main, open.element).scrollTo(0, 0);
    showNavigation(key);
  }
  open.show(query);
}

async function openProject(name) {
  const opening = new Project(name);
  const placeholder = waiting(`Opening ${name}…`);
  showWorkspacePage(placeholder);
  const error = await opening.check().catch((error) => error);
  if (!placeholder.isConnected) return; // The user has gone elsewhere meanwhile.
  if (error) return showWorkspacePage(h("div.page", failure(error, route)));
  project = opening;
  project.addEventListener("change", () => project === opening && open?.show(place().query));
  route();
}

function showWorkspacePage(element) {
  project = open = null;
  trouble.hidden = true;
  document.title = "lfstudio";
  fill(navigation);
  fill(main, element);
}

function showNavigation(current) {
  const links = Object.entries(PAGES).map(([key, [title]]) =>
    h("a.tab", { href: project.link(key), ariaCurrent: key === current ? "page" : null }, title),
  );
  fill(navigation, h("a.project", { href: "#/", title: "All projects" }, project.name), links);
  document.title = `${PAGES[current][0]} · ${project.name} · lfstudio`;
}

async function watch() {
  try {
    if (!document.hidden && !project?.isChanging) await project?.check();
    trouble.hidden = true;
  } catch (error) {
    fill(trouble, error.message).hidden = false;
  }
  setTimeout(watch, CHECK_EVERY);
}

/** Jobs go on when their page is closed or reloaded. */
async function resumeJobs() {
  for (const job of await get("jobs").catch(() => [])) {
    follow(job).then(
      () => (place().name || place().page ? notice(`Done: ${job.title.toLowerCase()}.`) : route()),
      (error) => notice(error),
    );
  }
}

function shortcut(event) {
  const isTyping = event.target.matches("textarea, select, input:not([type=checkbox])");
  const isModified = event.ctrlKey || event.metaKey || event.altKey;
  if (isTyping || isModified || document.querySelector("dialog[open]")) return;
  if (/^[1-9]$/.test(event.key)) navigation.querySelectorAll(".tab")[event.key - 1]?.click();
  if (event.key === "/") {
    main.querySelector("input[type=search]")?.focus();
    event.preventDefault();
  }
}

addEventListener("hashchange", route);
addEventListener("keydown", shortcut);
route();
resumeJobs();
watch();
