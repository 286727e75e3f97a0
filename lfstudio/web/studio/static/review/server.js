/* Which Label Studio reviews go to: the user's own on this machine, or one that they name. */

import { get } from "../api.js";
import { field, h } from "../dom.js";
import { follow } from "../jobs.js";
import { ask } from "../parts/dialogs.js";
import { action, load } from "../parts/states.js";

const NAMED = "lfstudio review server";

/** {url, token} of the named server, or nothing. Only this browser tab keeps them. */
export const namedServer = () => JSON.parse(sessionStorage.getItem(NAMED)) ?? {};

export const outside = (href, text) =>
  h("a.button", { href, target: "_blank", rel: "noreferrer" }, text);

export function serverPanel(project) {
  const element = h("div.stack");
  const redraw = () => load(element, draw);
  const run = (selector, text, verb) =>
    action(selector, text, () => project.post(`review/${verb}`).then(follow).finally(redraw));

  function connect() {
    const url = h("input", {
      type: "url",
      required: true,
      pattern: "https?://.*",
      placeholder: "https://labels.example.com",
    });
    const token = h("input", { type: "password", required: true, autocomplete: "off" });
    const fields = [
      field("Address", url, "The messages that you send for review go there."),
      field(
        "Token",
        token,
        "Label Studio shows it under Account & Settings. It is kept until this tab closes.",
      ),
    ];
    ask("Connect a Label Studio", fields, "Use this server", async () => {
      sessionStorage.setItem(NAMED, JSON.stringify({ url: url.value, token: token.value }));
      redraw();
    });
  }

  function disconnect() {
    sessionStorage.removeItem(NAMED);
    redraw();
  }

  async function draw() {
    const found = await get("label-studio");
    const login = found?.username ? found : null;
    const another = h("button.link", { onclick: connect }, "Connect another");
    const url = namedServer().url ?? (login ? null : found?.url);
    if (url) {
      const leave = namedServer().url
        ? h("button.link", { onclick: disconnect }, "Disconnect")
        : another;
      return [
        h("p", "Reviews go to ", h("b", url)),
        h("p.row", outside(url, "Open Label Studio"), leave),
      ];
    }
    if (!login) {
      const text =
        "Start one on this machine. The first time, it is installed, which takes a few minutes.";
      return [
        h("p.muted", text),
        h("p.row", run("button.primary", "Start Label Studio", "serve"), another),
      ];
    }
    const password = h(
      "details",
      h("summary.muted", "Show the password"),
      h("code", login.password),
    );
    return [
      h("p", "It runs on this machine. Sign in as ", h("code", login.username)),
      password,
      h("p.row", outside(login.url, "Open Label Studio"), run("button", "Stop", "stop"), another),
    ];
  }

  redraw();
  return element;
}
