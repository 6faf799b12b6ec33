// Compare: the sides of each split, and each shadow beside the backend that clients got.
import { call, download } from "./api.js";
import { amount, announce, card, counted, duration, fill, find, make, onLock } from "./dom.js";

/**
 * @typedef {{value: number, low: ?number, high: ?number, count: number, verdict: ?string}} Measure
 * @typedef {"errors" | "median_ms" | "p95_ms" | "cost" | "feedback" | "quality"} Name
 * @typedef {{backend: string, requests: number} & Record<Name, ?Measure>} Side
 * @typedef {{route: string, kind: string, sides: Side[]}} Comparison
 */

/** It may read millions of rows. */
const REFRESH_MS = 30_000;
/** @type {[Name, string, (figure: number) => string][]} */
const MEASURES = [
  ["errors", "Errors", (share) => `${(100 * share).toFixed(1)}%`],
  ["median_ms", "Median time", duration],
  ["p95_ms", "95% within", duration],
  ["cost", "Cost of an answer", amount],
  ["feedback", "Feedback", (score) => score.toFixed(2)],
  ["quality", "Graded quality", (score) => score.toFixed(2)],
];
let [shownFor, shownAt] = ["", 0];

/** @param {Measure} measure @param {number} top */
function range({ value, low, high }, top) {
  const [band, mark] = [make("div", "band"), make("div", "threshold")];
  /** @param {number} figure */
  const at = (figure) => `${(100 * figure) / top}%`;
  Object.assign(band.style, { left: at(low ?? 0), width: at((high ?? top) - (low ?? 0)) });
  mark.style.left = at(value);
  return make("div", "track", band, mark);
}

/** @param {Side[]} sides @param {(typeof MEASURES)[number]} measure */
function block(sides, [name, title, shown]) {
  const known = sides.flatMap((side) => (side[name] ? [{ backend: side.backend, ...side[name] }] : []));
  const top = Math.max(...known.map((it) => it.high ?? 1.2 * it.value)) || 1;
  const rows = known.flatMap((it) => {
    const bounds = [it.low, it.high].map((bound) => (bound === null ? "?" : shown(bound))).join(" to ");
    const verdict = it.verdict && it.verdict !== "unclear" && make("strong", it.verdict === "better" ? "good" : "bad", it.verdict);
    const count = name === "feedback" || name === "quality" ? `, of ${it.count}` : "";
    return [make("div", "row", make("span", "", it.backend), make("strong", "", shown(it.value)), verdict, make("span", "quiet", `${bounds}${count}`)), range(it, top)];
  });
  return known.length > 0 && make("div", "measure", make("h3", "", title), ...rows);
}

/** @param {Comparison} comparison */
function comparison({ route, kind, sides }) {
  const counts = sides.map((side) => `${side.backend}: ${counted(side.requests, "request")}`).join(" · ");
  return card(`The ${kind} of ${route}`, make("p", "quiet", counts), make("div", "thirds", ...MEASURES.map((measure) => block(sides, measure))));
}

function query() {
  return `comparisons?since=${find("compare-since", HTMLSelectElement).value}`;
}

/** @param {import("./api.js").Status} status */
export async function refreshCompare(status) {
  const wanted = query();
  if (wanted === shownFor && Date.now() - shownAt < REFRESH_MS) return;
  if (wanted !== shownFor) fill("compare-note", "Reading the ledger…");
  /** @type {{comparisons: Comparison[]}} */
  const { comparisons } = await call("GET", wanted);
  if (wanted !== query()) return;
  [shownFor, shownAt] = [wanted, Date.now()];
  const none = status.ledger ? "No request of that time was split or shadowed. Give a route a split or a shadow." : "Comparing needs the ledger, which is off.";
  fill("compare-note", comparisons.length ? "Bars are 95% confidence intervals. A side is better or worse than the first only beyond chance." : none);
  fill("comparisons", ...comparisons.map(comparison));
}

find("export-comparisons", HTMLElement).onclick = () => download(`${query()}&format=csv`, "comparisons.csv").catch((error) => announce(error.message));
addEventListener("hashchange", () => (shownAt = 0));
onLock(() => (shownFor = ""));
