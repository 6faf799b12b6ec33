// Switches between the views, keeps the one in front up to date, and locks them all.
import { NeedsKey, call, hasKey, useKey, wasCancelled } from "./api.js";
import { refreshCompare } from "./compare.js";
import { fill, find, knowRoutes } from "./dom.js";
import { refreshReplay } from "./replay.js";
import { refreshReview } from "./review.js";
import { refreshRoutes } from "./routes.js";
import { refreshSpend } from "./spend.js";
import { refreshTraffic } from "./traffic.js";
import { refreshTry } from "./try.js";

/** @typedef {import("./api.js").Status} Status */

const REFRESH_MS = 1000;
/** @type {Record<string, (status: Status) => Promise<void> | void>} */
const VIEWS = {
  try: refreshTry,
  traffic: refreshTraffic,
  review: refreshReview,
  replay: refreshReplay,
  compare: refreshCompare,
  spend: refreshSpend,
  routes: refreshRoutes,
};
const [signIn, signOut, views] = [find("sign-in", HTMLFormElement), find("sign-out", HTMLElement), find("views", HTMLElement)];

/** @param {string} id @param {string} message */
function warn(id, message) {
  const box = find(id, HTMLElement);
  if (box.textContent !== message) fill(box, message);
  box.hidden = !message;
}

function lock() {
  useKey(null);
  knowRoutes([]);
  for (const box of document.querySelectorAll("[data-private], #notice")) fill(box);
  for (const form of document.forms) form.reset();
  dispatchEvent(new Event("lock"));
  [signIn.hidden, signOut.hidden, views.hidden] = [false, true, true];
  find("key", HTMLElement).focus();
}

/** Only the gateway's own yes unlocks. @param {Status} status */
function unlock({ routes, last_reload, config_version }) {
  [signIn.hidden, signOut.hidden, views.hidden] = [true, !hasKey(), false];
  signIn.reset();
  knowRoutes(routes);
  const advice = `The last edit was refused, so version ${config_version} of the config is still serving. Correct the file and save it again.`;
  warn("refused", last_reload?.error ? `${advice}\n${last_reload.error}` : "");
}

async function refresh() {
  const current = Object.keys(VIEWS).find((name) => location.hash === `#${name}`) ?? "try";
  for (const name of Object.keys(VIEWS)) find(`${name}-view`, HTMLElement).hidden = name !== current;
  for (const link of document.querySelectorAll("a")) link.ariaCurrent = link.hash === `#${current}` ? "page" : null;
  try {
    const status = await call("GET", "status");
    unlock(status);
    await VIEWS[current](status);
    warn("problem", "");
  } catch (error) {
    if (wasCancelled(error)) return;
    if (error instanceof NeedsKey) lock();
    warn("problem", error instanceof Error ? error.message : "");
  }
}

async function keepRefreshing() {
  if (!document.hidden && (signIn.hidden || hasKey())) await refresh();
  setTimeout(keepRefreshing, REFRESH_MS);
}

signIn.onsubmit = (event) => {
  event.preventDefault();
  useKey(find("key", HTMLInputElement).value);
  refresh();
};
signOut.onclick = () => {
  lock();
  warn("problem", "");
};
for (const id of ["period", "compare-since"]) find(id, HTMLElement).onchange = refresh;
addEventListener("hashchange", refresh);
keepRefreshing();
