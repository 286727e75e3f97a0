/* Requests to the studio's server. */

const TOKEN = "lfstudio token";

/** Keeps the token of the start-up link, and takes it out of the address bar. */
export function takeToken() {
  const [, token] = location.hash.match(/^#token=([\w-]+)$/) ?? [];
  if (!token) return;
  localStorage.setItem(TOKEN, token);
  history.replaceState(null, "", "#/");
}

async function request(path, options = {}) {
  const headers = { authorization: `Bearer ${localStorage.getItem(TOKEN)}`, ...options.headers };
  const response = await fetch(`/api/${path}`, { ...options, headers }).catch(() => {
    throw new Error("The studio doesn't answer. Run `lfstudio studio`, and open its new link.");
  });
  if (!response.ok) throw new Error((await response.json()).detail);
  return response;
}

export const get = async (path) => (await request(path)).json();

export async function post(path, body = {}) {
  const headers = { "content-type": "application/json" };
  return (await request(path, { method: "POST", headers, body: JSON.stringify(body) })).json();
}

/** Gives {id, preview}. */
export async function upload(file) {
  const query = new URLSearchParams({ name: file.name });
  return (await request(`uploads?${query}`, { method: "POST", body: file })).json();
}

export async function download(path, name) {
  const href = URL.createObjectURL(await (await request(path)).blob());
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
