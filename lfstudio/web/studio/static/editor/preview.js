/* What the draft would do, worked out again at every key. */

import { fill, h, latestOnly } from "../dom.js";
import { counted, interval, number, percent } from "../format.js";
import { tile } from "../parts/layout.js";
import { empty, failure, waiting } from "../parts/states.js";
import { hitList } from "./hits.js";

const [FEW, MANY] = [20, 200];
// These lists are of the whole rule and have no figure of their own. Empty, they give way.
const OF_CHANGES = ["changed", "stopped"];

export class Preview {
  element = h("section.preview", { ariaLabel: "Preview" });
  #status = h("div.preview-status");
  #body = h("div.preview-body", waiting("Reading the messages…"));
  #tab = "matching";
  #shown = FEW;
  #picked = null;
  #answer = null;
  #isNarrow = false;

  /** `onWhole` gets the preview of the whole rule, or null where there is none. */
  constructor(project, draft, onWhole) {
    Object.assign(this, { project, draft, onWhole });
    fill(this.element, this.#status, this.#body);
    draft.addEventListener("input", () => this.narrowTo(null));
  }

  /** Narrows the preview to some keywords: {phrases, isPart}, where a part is in the rule already. */
  narrowTo(keywords) {
    this.#picked = keywords;
    this.#shown = FEW;
    this.update();
  }

  turnTo(tab) {
    this.#tab = tab;
    this.narrowTo(null);
  }

  leaveChanges() {
    if (OF_CHANGES.includes(this.#tab)) this.turnTo("matching");
  }

  update = latestOnly(async () => {
    this.element.ariaBusy = "true";
    try {
      await this.#ask();
    } catch (error) {
      this.onWhole(null);
      fill(this.#status, failure(error));
      if (!this.#answer) fill(this.#body);
      this.#body.inert = true;
    }
    this.element.ariaBusy = "false";
  });

  async #ask() {
    const { rule, name, intent, values } = this.draft;
    const hasOthers = values.kind === "keyword" && values.phrases.length > 0;
    const typed = hasOthers && !OF_CHANGES.includes(this.#tab) && values.typing.phrases?.trim();
    const only = this.#picked ?? (typed ? { phrases: [typed] } : null);
    const part = only && { ...rule, kind: "keyword", intent, phrases: only.phrases };
    const whole = () => rule && this.#try(rule, name);
    this.#answer = await (only ? this.#try(part, only.isPart ? name : null) : whole());
    this.#isNarrow = Boolean(only);
    this.#body.inert = false;
    fill(this.#status, this.#scope(only));
    this.#draw();
    this.onWhole(only ? await whole() : this.#answer);
  }

  async #try(rule, replacing) {
    const answer = await this.project.post("rules/preview", {
      rule,
      replacing,
      shown: this.#shown,
    });
    if (answer.problem) throw new Error(answer.problem);
    return answer.preview;
  }

  #scope(only) {
    if (!this.#answer) return null;
    const onclick = () => this.narrowTo(null);
    const back = this.#picked && h("button.link", { onclick }, "Show the whole rule");
    const title = only
      ? ["Only ", h("mark", h("bdi", only.phrases.join(", ")))]
      : "The whole rule";
    const among = h("span.help", `among ${counted(this.#answer.searched, "message")}`);
    return h("p.row", h("b", title), among, h("span.grow"), back);
  }

  #draw() {
    const found = this.#answer;
    if (!found) {
      return fill(
        this.#body,
        empty("Start typing", "The messages that match show here as you type."),
      );
    }
    const tabs = this.#tabs(found);
    const extra = {
      stopped: found.ruled_out,
      changed: this.draft.name && found.gained + found.lost,
    };
    const tab = tabs[this.#tab] || (!this.#isNarrow && extra[this.#tab]) ? this.#tab : "matching";
    const tiles = Object.entries(tabs).map(([key, figures], at) => {
      const button = tile(...figures, () => {
        this.#tab = key;
        this.#draw().querySelectorAll(".tile")[at].focus();
      });
      return Object.assign(button, { ariaPressed: String(key === tab) });
    });
    const onMore = this.#shown === FEW && (() => this.#showMore());
    const hits = hitList(this.project, this.draft, found, tab, onMore);
    const list = h("div.hits", hits);
    fill(this.#body, h("div.tiles", tiles), list);
    const line = list.querySelector(".edge");
    if (line) list.scrollTop = line.offsetTop - list.offsetTop - list.clientHeight / 2;
    return this.#body;
  }

  #showMore() {
    this.#shown = MANY;
    this.update();
  }

  #tabs({ searched, matches, adds, conflicts, precision, just_in: inside, just_out: outside }) {
    const isJudged = precision.value !== null;
    const edge = ["Edge", this.draft.values.threshold?.toFixed(2), "in and out"];
    return {
      matching: ["Matches", number(matches), `${percent(matches / searched)} of all`],
      added: ["Adds", number(adds), `${percent(adds / searched)} of all`],
      conflicting: [
        "Conflicts",
        number(conflicts),
        `${percent(matches ? conflicts / matches : 0, 0)} of these`,
      ],
      wrong: [
        "Precision",
        percent(precision.value, 0),
        isJudged ? interval(precision) : "none reviewed",
      ],
      ...(inside.length + outside.length > 0 && { edge }),
    };
  }
}
