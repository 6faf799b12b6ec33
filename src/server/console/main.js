// Switches between the views, keeps the one in front up to date, and locks them all.
import { NeedsKey, call, hasKey, useKey, wasCancelled } from "./api.js";
import { refreshCompare } from "./compare.js";
import { fill, find, knowRoutes } from "./dom.js";
import { refreshKeys } from "./keys.js";
import { refreshReplay } from "./replay.js";
import { refreshReview } from "./review.js";
import { refreshRoutes } from "./routes.js";
import { leaveForProvider, returnFromProvider, waysIn } from "./sign-in.js";
import { refreshSpend } from "./spend.js";
import { refreshTraffic } from "./traffic.js";
import { refreshTry } from "./try.js";

/** @typedef {import("./api.js").Status} Status @typedef {import("./api.js").Session} Session */

const REFRESH_MS = 1000;
/** These need the gateway's status, which a plain user is not given. @type {Record<string, (status: Status, session: Session) => Promise<void> | void>} */
const GATEWAY_VIEWS = {
  try: refreshTry,
  traffic: refreshTraffic,
  review: refreshReview,
  replay: refreshReplay,
  compare: refreshCompare,
  routes: refreshRoutes,
};
/** @type {Record<string, (session: Session) => Promise<void>>} */
const OWN_VIEWS = { spend: refreshSpend, keys: refreshKeys };
const ALL_VIEWS = [...Object.keys(GATEWAY_VIEWS), ...Object.keys(OWN_VIEWS)];
/** Each role begins at its first. The gateway enforces this, and the page only spares people its refusals. */
const VIEWS_OF = { admin: ALL_VIEWS, viewer: ["spend", "compare", "routes", "keys"], user: ["spend", "keys"] };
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
  offerWaysIn().catch(() => {});
}

async function offerWaysIn() {
  const { provider, admin_key } = await waysIn();
  const company = find("company", HTMLElement);
  company.hidden = !provider;
  find("by-key", HTMLElement).hidden = provider && !admin_key;
  if (provider && !admin_key) company.focus();
}

/** @param {unknown} error */
function report(error) {
  warn("problem", error instanceof Error ? error.message : "");
}

/** Only the gateway's own yes unlocks. @param {Session} session @param {?Status} status */
function unlock({ user, role }, status) {
  [signIn.hidden, signOut.hidden, views.hidden] = [true, !hasKey(), false];
  signIn.reset();
  knowRoutes(status?.routes ?? []);
  fill("who", user && (role === "user" ? user : `${user}, ${role}`));
  const advice = `The last edit was refused, so version ${status?.config_version} of the config is still serving. Correct the file and save it again.`;
  warn("refused", status?.last_reload?.error ? `${advice}\n${status.last_reload.error}` : "");
}

/** Returns the one that is now in front. @param {string[]} offered */
function showView(offered) {
  const current = offered.find((name) => location.hash === `#${name}`) ?? offered[0];
  for (const name of ALL_VIEWS) find(`${name}-view`, HTMLElement).hidden = name !== current;
  for (const link of find("links", HTMLElement).querySelectorAll("a")) {
    link.ariaCurrent = link.hash === `#${current}` ? "page" : null;
    link.hidden = !offered.includes(link.hash.slice(1));
  }
  return current;
}

/** @type {Session["role"]} */
let lastRole = "admin";

async function refresh() {
  showView(VIEWS_OF[lastRole]);
  try {
    /** @type {Session} */
    const session = await call("GET", "session");
    const status = session.role === "user" ? null : await call("GET", "status");
    lastRole = session.role;
    const current = showView(VIEWS_OF[lastRole]);
    unlock(session, status);
    await (current in OWN_VIEWS ? OWN_VIEWS[current](session) : GATEWAY_VIEWS[current](status, session));
    warn("problem", "");
  } catch (error) {
    if (wasCancelled(error)) return;
    if (error instanceof NeedsKey) lock();
    report(error);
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
find("company", HTMLElement).onclick = () => leaveForProvider().catch(report);
signOut.onclick = () => {
  lock();
  warn("problem", "");
};
for (const id of ["period", "compare-since"]) find(id, HTMLElement).onchange = refresh;
addEventListener("hashchange", refresh);
await returnFromProvider().catch((error) => {
  if (!hasKey()) lock();
  report(error);
});
keepRefreshing();
