// Review: the decisions that are most worth a person's look.
import { call } from "./api.js";
import { corrector, taught } from "./corrector.js";
import { counted, fill, find, make, named, onLock, percent, shortened } from "./dom.js";

/** @typedef {{id: string, text: string, route: string, stage: string, confidence: number, reason: string, count: number}} Doubt */

/** The queue never moves by itself, so that no click lands on another row. */
let isShown = false;

/** @param {Doubt} doubt */
function row({ id, text, route, stage, confidence, reason, count }) {
  taught.delete(text);
  return make(
    "li",
    "",
    make("p", "", shortened(text, 600)),
    make("div", "row", make("strong", "", named(route)), make("span", "tag", stage), `${percent(confidence)} sure`, count > 1 && make("span", "tag", `${count} times`), make("span", "quiet grow", reason)),
    corrector({ text, requestId: id, current: route, canConfirm: true }),
  );
}

/** @param {import("./api.js").Status} status */
export async function refreshReview(status) {
  if (isShown) return;
  if (!find("review-note", HTMLElement).textContent) fill("review-note", "Reading the recorded requests…");
  /** @type {{total: number, requests: Doubt[]}} */
  const { total, requests } = await call("GET", "review");
  if (isShown) return;
  const none = status.recording || status.log_text ? "Nothing is waiting for review." : "No text is kept. Set ledger.record to review decisions here.";
  const shown = total > requests.length ? ` The first ${requests.length} are shown, and Refresh brings more as you teach these.` : "";
  fill("review-note", total ? `${counted(total, "message")} to look at, the least sure first.${shown}` : none);
  fill("doubts", ...requests.map(row));
  isShown = true;
}

const lookAgain = () => (isShown = false);
find("next-doubts", HTMLElement).onclick = lookAgain;
addEventListener("hashchange", lookAgain);
onLock(lookAgain);
