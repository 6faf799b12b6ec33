// Switches between the views, and keeps the one in front up to date.
import { call, useKey } from "./api.js";
import { find, knowRoutes, report } from "./dom.js";
import { refreshRoutes } from "./routes.js";
import { refreshTraffic } from "./traffic.js";
import { refreshTry } from "./try.js";

const REFRESH_MS = 1000;
/** @type {Record<string, (status: import("./api.js").Status) => Promise<void>>} */
const VIEWS = { try: refreshTry, traffic: refreshTraffic, routes: refreshRoutes };

async function refresh() {
  const current = Object.keys(VIEWS).find((name) => location.hash === `#${name}`) ?? "try";
  for (const name of Object.keys(VIEWS)) find(`${name}-view`, HTMLElement).hidden = name !== current;
  for (const link of document.querySelectorAll("a")) link.ariaCurrent = link.hash === `#${current}` ? "page" : null;
  try {
    const status = await call("GET", "status");
    knowRoutes(status.routes);
    await VIEWS[current](status);
    report(null);
  } catch (error) {
    report(error);
  }
}

async function keepRefreshing() {
  if (!document.hidden && find("sign-in", HTMLElement).hidden) await refresh();
  setTimeout(keepRefreshing, REFRESH_MS);
}

find("sign-in", HTMLFormElement).onsubmit = (event) => {
  event.preventDefault();
  useKey(find("key", HTMLInputElement).value);
  refresh();
};
addEventListener("hashchange", refresh);
keepRefreshing();
