// Traffic: the ledger's requests a page at a time, with small charts of them.
import { STAGES, call, wasCancelled } from "./api.js";
import { corrector, taught } from "./corrector.js";
import { announce, bars, card, counted, draw, duration, fill, find, make, named, onLock, percent, routeNames, shortened } from "./dom.js";

/** @typedef {import("./api.js").Entry} Entry */

const [PAGE, COLUMNS, UNSURE] = [50, 25, 0.7];
const [routeFilter, stageFilter] = [find("route-filter", HTMLSelectElement), find("stage-filter", HTMLSelectElement)];
const [idFilter, unsureFilter] = [find("id-filter", HTMLInputElement), find("unsure-filter", HTMLInputElement)];
const [older, newer, pause] = ["older", "newer", "pause"].map((id) => find(id, HTMLButtonElement));
const list = find("decisions", HTMLElement);
/** Where each page after the first begins, up to the one that is shown. @type {string[]} */
let starts = [];
let [next, drawn, keepsText] = ["", "", false];
let [isPaused, isPointedAt] = [false, false];
let [loading, typing] = [new AbortController(), 0];

/** @param {number[]} values @param {number} share */
function quantile(values, share) {
  return values.toSorted((a, b) => a - b)[Math.floor(share * values.length)] ?? 0;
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
  const unpriced = all.some((entry) => entry.unpriced_calls > 0) ? " Calls to backends with no price are left out." : "";
  const spent = `${cost(all).toPrecision(3)} in all, oldest on the left.${unpriced}`;
  return [
    card("Route share", bars(shares.sort((a, b) => b.share - a.share).slice(0, 5))),
    card(
      "Latency",
      columns(all, (part) => quantile(times(part), 0.5)),
      make("p", "quiet", `Median ${duration(quantile(times(all), 0.5))}, 95% within ${duration(quantile(times(all), 0.95))}`),
    ),
    cost(all) > 0 && card("Cost", columns(all, (part) => cost(part) / part.length), make("p", "quiet", spent)),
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
  const summary = `${all.length ? counted(all.length, "call") : "No calls"}${failed ? `, ${failed} failed` : ""}`;
  const lines = [...all.map(callLine), error && make("p", "bad", error), make("p", "quiet", `Request ${id}`)];
  return make("details", "", make("summary", "quiet", summary), ...lines);
}

/** @param {Entry} entry */
function row(entry) {
  const [time, { id, text, route }] = [new Date(entry.time * 1000), entry];
  const when = time.toDateString() === new Date().toDateString() ? time.toLocaleTimeString() : time.toLocaleString();
  const facts = [when, entry.key, entry.model && `asked for ${entry.model}`, entry.backend, duration(entry.duration_ms)].filter(Boolean);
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
      entry.on_error && make("span", "bad", `answered by the route ${entry.on_error}`),
      make("span", "quiet grow facts", facts.join(" · ")),
    ),
    text && make("p", "", shortened(text, 300)),
    make("div", "row", make("span", "quiet grow", entry.reason), text && corrector({ text, requestId: id, current: route })),
    calls(entry),
  );
}

/** Why the list holds still, if it does. */
function stillness() {
  if (idFilter.value.trim()) return "Search results";
  if (starts.length > 0) return `Page ${starts.length + 1}`;
  if (isPaused) return "Paused";
  return isPointedAt && list.childElementCount > 0 ? "Paused while you point at the list" : "";
}

function showState() {
  const [box, state] = [find("traffic-state", HTMLElement), stillness() || "Live"];
  if (box.textContent !== state) fill(box, state);
  box.classList.toggle("good", !stillness());
  fill(pause, isPaused || starts.length > 0 || idFilter.value.trim() ? "Resume" : "Pause");
  // Not `disabled`, which would take the focus away on the last page.
  [newer.ariaDisabled, older.ariaDisabled] = [String(starts.length === 0), String(!next)];
}

/** @param {boolean} wasAskedFor */
async function load(wasAskedFor) {
  loading.abort();
  const { signal } = (loading = new AbortController());
  const filters = { id: idFilter.value.trim(), route: routeFilter.value, stage: stageFilter.value, confidence_below: unsureFilter.checked ? `${UNSURE}` : "" };
  const query = new URLSearchParams({ ...filters, before: starts.at(-1) ?? "", limit: `${PAGE}` });
  /** @type {{requests: Entry[], next: ?string, source: string}} */
  const page = await call("GET", `traffic?${query}`, undefined, signal);
  const latest = JSON.stringify([page, `${query}`, routeNames, keepsText]);
  if (latest === drawn || (stillness() && !wasAskedFor)) return;
  [drawn, next] = [latest, page.next ?? ""];
  for (const { text, example } of page.requests) if (text) void (example ? taught.set(text, example) : taught.delete(text));
  const none = next ? "None in this part of the ledger. Older goes further back." : Object.values(filters).some(Boolean) ? "No request matches." : "No requests yet.";
  const source = page.source === "ledger" ? "from the ledger, for every replica" : "from this gateway's memory, because the ledger is off";
  const advice = !keepsText && " Set ledger.record to see their messages and correct them here.";
  fill("traffic-note", page.requests.length ? `${counted(page.requests.length, "request")} ${source}.` : none, page.requests.length > 1 && " The charts are of this page.", advice);
  fill("charts", ...(page.requests.length > 1 ? charts(page.requests) : []));
  fill(list, ...page.requests.map(row));
  showState();
}

/** @param {string[]} pageStarts */
function turnTo(pageStarts) {
  [starts, next, drawn] = [pageStarts, "", ""];
  showState();
  load(true).catch((error) => wasCancelled(error) || announce(error.message));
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
  keepsText = status.log_text || status.recording;
  showState();
  if (!stillness()) await load(false);
}

const filters = find("filters", HTMLFormElement);
filters.onchange = (event) => event.target !== idFilter && turnTo([]);
filters.onsubmit = (event) => {
  event.preventDefault();
  turnTo([]);
};
idFilter.oninput = () => {
  clearTimeout(typing);
  typing = setTimeout(() => turnTo([]), 300);
};
older.onclick = () => next && turnTo([...starts, next]);
newer.onclick = () => starts.length > 0 && turnTo(starts.slice(0, -1));
pause.onclick = () => {
  isPaused = pause.textContent === "Pause";
  idFilter.value = "";
  if (isPaused) showState();
  else turnTo([]);
};
// Someone who is about to correct a row, or is reading one, must not have it move.
for (const type of ["pointerdown", "focusin"]) {
  list.addEventListener(type, () => {
    isPaused = true;
    showState();
  });
}
list.onpointerenter = list.onpointerleave = (event) => {
  isPointedAt = event.type === "pointerenter" && event.pointerType === "mouse";
  showState();
};
onLock(() => ([starts, next, drawn, isPaused, isPointedAt] = [[], "", "", false, false]));
