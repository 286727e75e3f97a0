/* The messages under each figure of a preview. */

import { h } from "../dom.js";
import { counted, number, sentence } from "../format.js";
import { messageItem, messageList } from "../parts/messages.js";
import { action, empty } from "../parts/states.js";
import { reviewedAs, tag } from "../parts/text.js";

const RIVALS_SHOWN = 6;

export function hitList(project, draft, found, tab, onMore) {
  const list = (hits) => messageList(hits.map((hit) => item(project, draft, hit)));
  if (tab === "edge") {
    const line = h("p.edge", "Above this line the rule votes. Below it, it doesn't.");
    return [list(found.just_in), line, list(found.just_out)];
  }
  if (tab === "changed") {
    const side = (verb, total, hits) =>
      total > 0 && [
        h("h3.count", `${verb} ${counted(total, "message")}, against the saved rule`),
        list(hits),
      ];
    return [
      side("Gains", found.gained, found.newly_in),
      side("Loses", found.lost, found.newly_out),
    ];
  }
  const { right, total: reviewed } = found.precision;
  const { matches: matching, adds: added, conflicts: conflicting, ruled_out: stopped } = found;
  const totals = { matching, added, conflicting, stopped };
  const [hits, total] = [found[tab], totals[tab] ?? reviewed - right];
  if (!hits.length) return nothing(project, found, tab);
  const more = onMore && h("button.link", { onclick: onMore }, "Show more");
  const sample = hits.length < total && [`A sample: ${hits.length} of ${number(total)}. `, more];
  return [h("p.help.count", LEADS[tab](found), " ", sample), list(hits)];
}

const LEADS = {
  matching: ({ ruled_out: out }) =>
    out > 0 && `“Unless” rules out ${counted(out, "more message")}.`,
  stopped: ({ ruled_out: out }) => h("b", `“Unless” rules out ${counted(out, "message")}.`),
  added: () => "No other rule covers these.",
  conflicting: ({ rivals }) => [
    "Rules of other intents vote on these too: ",
    rivals
      .slice(0, RIVALS_SHOWN)
      .map(({ intent, messages }) => [tag(intent, "warn"), ` ${number(messages)} `]),
    h("br"),
  ],
  wrong: ({ basis }) => `Reviewers gave these another intent. ${sentence(basis)}`,
};

function nothing(project, found, tab) {
  if (!found.matches) {
    const hint = found.just_out.length
      ? "“Edge” has the nearest misses."
      : "Only whole words match.";
    return empty("No message matches", found.ruled_out ? "“Unless” rules them all out." : hint);
  }
  if (tab === "added") return empty("No new coverage", "Other rules cover all of these already.");
  if (tab === "conflicting") return empty("No conflicts", "No other intent's rule votes on these.");
  if (found.precision.total) return empty("No errors in the reviews", sentence(found.basis));
  const link = h("a", { href: project.link("review") }, "Send messages for review");
  return empty("Precision is unverified", "None of these messages has been reviewed.", link);
}

function item(project, draft, hit) {
  const others = hit.others.map((name) => tag(name, name === draft.intentName ? "plain" : "warn"));
  const details = [
    hit.score !== null && h("b.number", hit.score.toFixed(3)),
    others.length ? ["other rules say", others] : h("span.tag.good", "no other rule"),
    reviewedAs(hit.truth),
  ];
  const quote = (text, list) =>
    action("button.small", text, async () => {
      draft.add(list, await project.post("rules/quotation", { text: hit.text }));
    });
  const teach = [quote("Like this", "anchors"), quote("Not this", "unlike")];
  const after = draft.values.kind === "neighbours" && h("span.teach", teach);
  return messageItem(project, hit, { details, after });
}
