/* A rule while it is being edited. Unsaved input outlives a reload and a visit to another page. */

const FIELDS = {
  keyword: ["phrases", "variants", "unless"],
  regex: ["pattern", "unless"],
  similar: ["phrases", "threshold", "unless"],
  neighbours: ["anchors", "threshold", "unlike", "unless"],
};
const BLANK = { phrases: [], variants: {}, pattern: "", anchors: [], unlike: [], unless: [] };

export const THRESHOLDS = { similar: 0.85, neighbours: 0.72 };

const storageKey = (project, intent, name) => JSON.stringify([project.name, intent, name]);

export const hasDraft = (project, intent, name) =>
  sessionStorage.getItem(storageKey(project, intent, name)) !== null;

/** It fires "input" on every change. `typing` holds, by list, text that awaits its Enter. */
export class Draft extends EventTarget {
  #key;
  #saved;

  /** `row` is the saved rule, or null. `revision` is that of the module which it is read from. */
  constructor(project, intent, row, revision) {
    super();
    this.intent = intent.id;
    this.intentName = intent.name;
    this.name = row?.name ?? null;
    this.#key = storageKey(project, intent.id, this.name);
    this.values = { ...BLANK, ...row?.spec, kind: row?.kind ?? "keyword", typing: {} };
    this.revision = revision;
    this.#saved = JSON.stringify(this.rule);
    Object.assign(this, JSON.parse(sessionStorage.getItem(this.#key)));
  }

  /** The rule as the server takes it, or null while it has nothing to look for. */
  get rule() {
    const { kind, typing } = this.values;
    const rule = { kind, intent: this.intent };
    for (const name of FIELDS[kind]) {
      const typed = typing[name]?.trim();
      rule[name] = typed ? [...new Set([...this.values[name], typed])] : this.values[name];
    }
    return rule[FIELDS[kind][0]].length ? rule : null;
  }

  get isChanged() {
    return JSON.stringify(this.rule) !== this.#saved;
  }

  set(values) {
    this.values = { ...this.values, ...values };
    const kept = JSON.stringify({ values: this.values, revision: this.revision });
    if (this.isChanged) sessionStorage.setItem(this.#key, kept);
    else this.discard();
    this.dispatchEvent(new Event("input"));
  }

  type(list, text) {
    this.set({ typing: { ...this.values.typing, [list]: text } });
  }

  add(list, ...texts) {
    this.set({ [list]: [...new Set([...this.values[list], ...texts])] });
  }

  remove(list, text) {
    this.set({ [list]: this.values[list].filter((each) => each !== text) });
  }

  setVariants(word, ways) {
    const all = Object.entries({ ...this.values.variants, [word]: [...new Set(ways)] });
    this.set({ variants: Object.fromEntries(all.filter(([, each]) => each.length)) });
  }

  variantsOf(word) {
    return Object.hasOwn(this.values.variants, word) ? this.values.variants[word] : [];
  }

  discard() {
    sessionStorage.removeItem(this.#key);
  }
}
