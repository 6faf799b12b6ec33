// Replay: what a pasted config would have done with the recorded requests.
import { call, wasCancelled } from "./api.js";
import { amount, card, counted, fill, find, make } from "./dom.js";

/**
 * @typedef {{from: string, to: string, count: number, cost_change: number, backends: {from: ?string, to: ?string}[],
 *   samples: {request_id: string, text: string, reason: string}[]}} Move
 * @typedef {{requests: number, changed: number, needs_judge: number, moves: Move[], tests: number, warnings: string[],
 *   cost: {before: number, after: number, change: number, unpriced: number},
 *   broken_tests: {text: string, expected: string, got: string}[]}} Replay
 */

const MAX_MOVES = 50;
const run = find("run-replay", HTMLButtonElement);
let isRecording = true;

/** @param {number} change */
function signed(change) {
  return `${change > 0 ? "+" : ""}${amount(change)}`;
}

/** @param {Move} move */
function moveRow({ from, to, count, cost_change, backends, samples }) {
  const changes = backends.filter((it) => it.from !== it.to).map((it) => `${it.from ?? "no backend"} → ${it.to ?? "no backend"}`);
  const facts = [...changes, cost_change !== 0 && `cost ${signed(cost_change)}`].filter(Boolean).join(" · ");
  return make(
    "li",
    "",
    make("div", "row", make("strong", "grow", from === to ? `${from}, to another backend` : `${from} → ${to}`), make("span", "number", counted(count, "request"))),
    facts && make("p", "quiet", facts),
    ...samples.map((sample) => Object.assign(make("p", "sample", sample.text), { title: `${sample.request_id}: ${sample.reason}` })),
  );
}

/** @param {Replay} replay */
function result({ requests, changed, needs_judge, moves, cost, tests, broken_tests, warnings }) {
  const none = isRecording ? "No request was recorded in that time." : "Nothing is recorded. Set ledger.record in the config that is serving.";
  const share = `${((100 * changed) / requests).toFixed(1)}%`;
  const lines = [
    requests === 0 ? none : `Of ${counted(requests, "recorded request")}, ${changed ? share : "none"} would change route or backend.`,
    needs_judge > 0 && `${counted(needs_judge, "request")} would need the judge, which was not asked.`,
    cost.change !== 0 && `The same tokens would cost ${amount(cost.after)} in place of ${amount(cost.before)}.`,
    cost.unpriced > 0 && `The cost of ${counted(cost.unpriced, "request")} is not known, because a backend has no price.`,
    tests > 0 && `Of ${counted(tests, "test")}, ${broken_tests.length || "none"} failed.`,
  ];
  const failures = broken_tests.map((test) => make("li", "", test.text, make("span", "bad", `Expected ${test.expected}, but got ${test.got}.`)));
  const more = moves.length > MAX_MOVES && make("p", "quiet", `And ${moves.length - MAX_MOVES} smaller ones.`);
  return [
    card("Result", requests > 0 && make("strong", "verdict", `${changed.toLocaleString("en")} changed`), ...lines.map((line) => line && make("p", "", line))),
    failures.length > 0 && card("Tests that fail", make("ul", "list", ...failures)),
    moves.length > 0 && card("Moves", make("ol", "list", ...moves.slice(0, MAX_MOVES).map(moveRow)), more),
    warnings.length > 0 && card("Warnings", ...warnings.map((warning) => make("p", "quiet", warning))),
  ];
}

/** @param {import("./api.js").Status} status */
export function refreshReplay(status) {
  isRecording = status.recording;
}

find("paste", HTMLFormElement).onsubmit = async (event) => {
  event.preventDefault();
  if (run.ariaDisabled === "true") return;
  run.ariaDisabled = "true";
  fill("replayed", card("Result", make("p", "quiet", "Deciding the recorded requests again…")));
  try {
    fill("replayed", ...result(await call("POST", `replay?since=${find("replay-since", HTMLSelectElement).value}`, find("pasted", HTMLTextAreaElement).value)));
  } catch (error) {
    if (!wasCancelled(error) && error instanceof Error) fill("replayed", make("p", "problem", error.message));
  }
  run.ariaDisabled = "false";
  find("replayed", HTMLElement).firstElementChild?.scrollIntoView({ block: "nearest" });
};
