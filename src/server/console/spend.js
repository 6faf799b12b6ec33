// Spend: what the ledger says was spent and saved.
import { call, download } from "./api.js";
import { amount, announce, card, counted, draw, fill, find, make, onLock, percent } from "./dom.js";

/** @typedef {import("./api.js").Sums} Sums @typedef {import("./api.js").Spend} Spend */

/** A report may read millions of rows, so it is not asked for as often as the other views. */
const REFRESH_MS = 30_000;
const [DAY_MS, LISTED] = [86_400_000, 12];
const period = find("period", HTMLSelectElement);
let [shownFor, shownAt] = ["", 0];

/** The period's days in UTC, the oldest first. */
function days() {
  const count = period.value === "month" ? new Date().getUTCDate() : Number(period.value);
  return Array.from({ length: count }, (_, day) => new Date(Date.now() - (count - 1 - day) * DAY_MS).toISOString().slice(0, 10));
}

/** @param {Sums[]} groups */
function added(groups) {
  /** @param {"cost" | "baseline_cost" | "calls" | "unpriced_calls" | "requests"} field */
  const sum = (field) => groups.reduce((total, group) => total + (group[field] ?? 0), 0);
  const isUnpriced = sum("calls") > 0 && sum("calls") === sum("unpriced_calls");
  return { cost: sum("cost"), baseline: sum("baseline_cost"), requests: sum("requests"), isUnpriced };
}

/** @param {Spend} spend */
function totals({ total, baseline }) {
  const [cost, saving] = [total.cost, total.saving ?? 0];
  const share = total.baseline_cost ? ` (${percent(Math.abs(saving) / total.baseline_cost)})` : "";
  const caveats = [
    total.unpriced_calls > 0 && make("p", "bad", `This leaves out ${counted(total.unpriced_calls, "unpriced call")}. Give each backend a price.`),
    total.estimated_calls > 0 && make("p", "quiet", `The tokens of ${counted(total.estimated_calls, "call")} are estimated.`),
  ];
  const counts = `${counted(total.requests, "request")}, ${counted(total.calls, "call")}`;
  const spent = card("Spent", make("strong", "verdict", cost === null ? "Not known" : amount(cost)), make("p", "quiet", counts), ...caveats);
  if (!total.baseline_cost || (!baseline && Math.abs(saving) < 1e-9)) return [spent];
  const usual = baseline ? `${baseline}, or to ` : "";
  const isLoss = saving < -1e-9;
  return [
    spent,
    card(
      isLoss ? "Lost" : "Saved",
      make("strong", `verdict ${isLoss ? "bad" : "good"}`, `${amount(Math.abs(saving))}${share}`),
      make("p", "quiet", `Against ${amount(total.baseline_cost)} for sending everything to ${usual}the priced model that it named, net of the judge and of lost prompt caches.`),
    ),
  ];
}

/** @param {number} share @param {string} kind @param {number} [mark] */
function track(share, kind, mark) {
  const [filled, line] = [make("div", `fill ${kind}`), make("div", "threshold")];
  [filled.style.width, line.style.left] = [`${Math.min(share, 1) * 100}%`, `${(mark ?? 0) * 100}%`];
  return make("div", "track", filled, !!mark && line);
}

/** @param {Spend} spend */
function budgets({ budgets }) {
  const all = budgets.map((budget) => ({ ...budget, share: budget.amount > 0 ? budget.spent / budget.amount : 1 }));
  const shown = all.length > LISTED ? all.sort((a, b) => b.share - a.share).slice(0, LISTED) : all;
  const rows = shown.map(({ key, team, share, spent, amount: most, per }) => {
    const figure = `${amount(spent)} of ${amount(most)} a ${per}`;
    return make("li", "", make("div", "row", key ?? `Team ${team}`, make("span", "quiet grow number", figure)), track(share, share >= 0.8 ? "over" : "spent"));
  });
  return rows.length > 0 && card("Budgets", make("ul", "list", ...rows), all.length > LISTED && make("p", "quiet", `These are the fullest of ${all.length}.`));
}

/** @param {Spend} spend @param {"team" | "user" | "key" | "model" | "route" | "backend"} by */
function breakdown({ groups }, by) {
  const all = [...Map.groupBy(groups, (group) => group[by])].map(([name, own]) => ({ name: name ?? `no ${by}`, ...added(own) }));
  const shown = all.sort((a, b) => b.cost - a.cost).slice(0, LISTED);
  const highest = Math.max(...shown.flatMap(({ cost, baseline }) => [cost, baseline])) || 1;
  const cells = shown.flatMap(({ name, cost, baseline, isUnpriced }) => [
    make("span", "", name),
    track(cost / highest, "spent", baseline / highest),
    make("span", "number", isUnpriced ? "unpriced" : amount(cost)),
  ]);
  return card(`By ${by}`, make("div", "bars", ...cells), all.length > LISTED && make("p", "quiet", `The CSV has ${all.length - LISTED} more.`));
}

/** @param {Spend} spend */
function byDay({ groups }) {
  const grouped = Map.groupBy(groups, (group) => group.day);
  const all = days().map((day) => ({ day, ...added(grouped.get(day) ?? []) }));
  const highest = Math.max(...all.flatMap(({ cost, baseline }) => [cost, baseline])) || 1;
  const columns = all.map(({ day, cost, baseline, requests }, x) => {
    /** @param {string} kind @param {number} value @param {number} inset */
    const column = (kind, value, inset) => draw("rect", { class: kind, x: x + inset, y: 1 - value / highest, width: 1 - 2 * inset, height: value / highest });
    const title = draw("title", {}, `${day}: ${amount(cost)}, baseline ${amount(baseline)}, ${counted(requests, "request")}`);
    return draw("g", {}, title, column("baseline", baseline, 0.08), column("cost", cost, 0.2));
  });
  const chart = draw("svg", { class: "columns days", viewBox: `0 0 ${all.length} 1`, preserveAspectRatio: "none", role: "img", "aria-label": "Cost on each day" }, ...columns);
  const ends = make("div", "row quiet", make("span", "", all[0].day), make("span", "grow number", all[all.length - 1].day));
  return card("By day", make("p", "quiet", `Cost in blue, and the baseline in grey. The top is ${amount(highest)}.`), chart, ends);
}

function query() {
  return `spend?by=day,key,model,route,backend&since=${days()[0]}`;
}

/** Apart from the other groupings, because each person would multiply them. */
function peopleQuery() {
  return `spend?by=team,user&since=${days()[0]}`;
}

/** @param {Spend} people */
function byPeople(people) {
  const named = /** @type {const} */ (["team", "user"]).filter((by) => people.groups.some((group) => group[by] !== null));
  return named.map((by) => breakdown(people, by));
}

/** @param {import("./api.js").Session} session */
export async function refreshSpend(session) {
  const wanted = query();
  if (wanted === shownFor && Date.now() - shownAt < REFRESH_MS) return;
  if (wanted !== shownFor) fill("spend-note", "Adding up the ledger…");
  /** @type {Spend[]} */
  const [spend, people] = await Promise.all([call("GET", wanted), call("GET", peopleQuery())]);
  if (wanted !== query()) return;
  [shownFor, shownAt] = [wanted, Date.now()];
  const isEmpty = spend.groups.length === 0;
  const note = isEmpty ? "Nothing was spent in this period." : "Days are in UTC. A mark shows what the baseline would have cost.";
  fill("spend-note", session.ledger ? note : "The config says ledger: off, so nothing is being added.");
  fill("spend-totals", ...(isEmpty ? [] : totals(spend)), budgets(spend));
  fill("spend-days", !isEmpty && byDay(spend));
  fill("spend-groups", ...(isEmpty ? [] : [...byPeople(people), breakdown(spend, "key"), breakdown(spend, "model"), breakdown(spend, "route"), breakdown(spend, "backend")]));
}

find("export", HTMLElement).onclick = () => download(`${query()}&format=csv`, "spend.csv").catch((error) => announce(error.message));
find("export-people", HTMLElement).onclick = () => download(`${peopleQuery()}&format=csv`, "people.csv").catch((error) => announce(error.message));
addEventListener("hashchange", () => (shownAt = 0));
onLock(() => (shownFor = ""));
