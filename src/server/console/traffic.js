// Traffic: the latest decisions, with small charts of them.
import { STAGES, call } from "./api.js";
import { bars, card, corrector, draw, fill, find, make, named, percent, routeNames } from "./dom.js";

/** @typedef {import("./api.js").Entry} Entry */

const [SHOWN, COLUMNS, UNSURE] = [50, 30, 0.7];
const [routeFilter, stageFilter] = [find("route-filter", HTMLSelectElement), find("stage-filter", HTMLSelectElement)];
const [unsureFilter, list] = [find("unsure-filter", HTMLInputElement), find("decisions", HTMLElement)];
/** @type {Entry[]} */
let entries = [];
let [keepsText, drawn] = [false, ""];

/** @param {number[]} values @param {number} share */
function quantile(values, share) {
  return values.toSorted((a, b) => a - b)[Math.floor(share * values.length)] ?? 0;
}

/** @param {number} milliseconds */
function duration(milliseconds) {
  return milliseconds < 1000 ? `${milliseconds.toFixed(milliseconds < 10 ? 1 : 0)} ms` : `${(milliseconds / 1000).toFixed(1)} s`;
}

/** One column for each equal share of the requests, oldest first. @param {Entry[]} all @param {(part: Entry[]) => number} measure */
function columns(all, measure) {
  const count = Math.min(COLUMNS, all.length);
  const parts = Map.groupBy(all.toReversed(), (_, position) => Math.floor((position * count) / all.length));
  const values = [...parts.values()].map(measure);
  const highest = Math.max(...values) || 1;
  const shapes = values.map((value, x) => draw("rect", { x: x + COLUMNS - count, y: 1 - value / highest, width: 0.8, height: value / highest }));
  return draw("svg", { class: "columns", viewBox: `0 0 ${COLUMNS} 1`, preserveAspectRatio: "none", "aria-hidden": "true" }, ...shapes);
}

/** @param {Entry[]} all */
function charts(all) {
  const shares = [...Map.groupBy(all, (entry) => entry.route)].map(([route, own]) => ({ route, share: own.length / all.length }));
  /** @param {Entry[]} part */
  const times = (part) => part.map((entry) => entry.duration_ms);
  /** @param {Entry[]} part */
  const cost = (part) => part.reduce((sum, entry) => sum + entry.cost, 0);
  const spent = cost(all) > 0 ? `${cost(all).toPrecision(3)} in all, oldest on the left` : "None. Set a backend's price to count it.";
  return [
    card("Route share", bars(shares.sort((a, b) => b.share - a.share).slice(0, 5))),
    card(
      "Latency",
      columns(all, (part) => quantile(times(part), 0.5)),
      make("p", "quiet", `Median ${duration(quantile(times(all), 0.5))}, 95% within ${duration(quantile(times(all), 0.95))}`),
    ),
    card("Cost", columns(all, (part) => cost(part) / part.length), make("p", "quiet", spent)),
  ];
}

/** @param {import("./api.js").Call} call */
function callLine({ backend, replica, purpose, tool, outcome, status, duration_ms, cause, provider_request_id }) {
  const where = tool ? `tool ${tool}` : `${backend}${replica === undefined ? "" : `[${replica}]`} (${purpose?.replace("_", " ")})`;
  const facts = [where, outcome.replace("_", " "), status, duration(duration_ms), cause, provider_request_id];
  return make("p", outcome === "ok" ? "quiet" : "bad", facts.filter(Boolean).join(" · "));
}

/** Each call to a backend or a tool, in order. @param {Entry} entry */
function calls({ id, attempts, tool_calls, error }) {
  const all = [...attempts, ...tool_calls].sort((a, b) => a.start_ms - b.start_ms);
  const failed = all.filter((call) => call.outcome !== "ok").length;
  const summary = `${all.length} call${all.length === 1 ? "" : "s"}${failed ? `, ${failed} failed` : ""}`;
  const lines = [...all.map(callLine), error && make("p", "bad", error), make("p", "quiet", `Request ${id}`)];
  return all.length > 0 && make("details", "", make("summary", "quiet", summary), ...lines);
}

/** @param {Entry} entry */
function row(entry) {
  const facts = [new Date(entry.time * 1000).toLocaleTimeString(), entry.backend, duration(entry.duration_ms)].filter(Boolean);
  return make(
    "li",
    "",
    make(
      "div",
      "row",
      make("strong", "", named(entry.route)),
      make("span", "tag", entry.stage),
      make("span", entry.confidence < UNSURE ? "bad" : "", percent(entry.confidence)),
      entry.status !== 200 && make("span", "bad", `status ${entry.status}`),
      make("span", "quiet grow number", facts.join(" · ")),
    ),
    entry.text && make("p", "", entry.text.length > 300 ? `${entry.text.slice(0, 300)}…` : entry.text),
    make("div", "row", make("span", "quiet grow", entry.reason), entry.text && corrector({ request_id: entry.id }, entry.route, [])),
    calls(entry),
  );
}

function render() {
  const matching = entries.filter(
    ({ route, stage, confidence }) =>
      ["", route].includes(routeFilter.value) && ["", stage].includes(stageFilter.value) && (!unsureFilter.checked || confidence < UNSURE),
  );
  const counted = entries.length ? `${matching.length} of the last ${entries.length} requests to this gateway match.` : "No requests yet.";
  const cut = matching.length > SHOWN ? ` The newest ${SHOWN} are listed.` : "";
  fill("traffic-note", counted, cut, !keepsText && " Set server.log_text to see their messages and correct them here.");
  fill("charts", ...(matching.length ? charts(matching) : []));
  fill(list, ...matching.slice(0, SHOWN).map(row));
}

/** @param {HTMLSelectElement} filter @param {string[]} names */
function offer(filter, names) {
  if ([...filter.options].map((option) => option.value).join() === ["", ...names].join()) return;
  const chosen = filter.value;
  fill(filter, new Option("All", ""), ...names.map((name) => new Option(name, name, false, name === chosen)));
}

/** @param {import("./api.js").Status} status */
export async function refreshTraffic(status) {
  offer(routeFilter, routeNames);
  offer(stageFilter, STAGES);
  // The list holds still while someone is about to correct a row, or is reading one.
  if (list.childElementCount > 0 && list.matches(":hover, :has(:focus-visible, details[open])")) return;
  [entries, keepsText] = [(await call("GET", "decisions")).decisions, status.log_text];
  const latest = JSON.stringify([entries[0], entries.length, status.revision]);
  if (latest !== drawn) render();
  drawn = latest;
}

find("filters", HTMLElement).onchange = render;
