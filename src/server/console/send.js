// Fetches an answer into its box, and says who gave it or what went wrong.
import { Unreachable, answer, call } from "./api.js";
import { button, fill, make } from "./dom.js";

/** @typedef {import("./api.js").Entry} Entry */

/** A request is on record a moment after its last byte. @param {string} id @param {AbortSignal} signal @returns {Promise<Entry | undefined>} */
async function recordOf(id, signal) {
  for (const pause of id ? [0, 50, 500] : []) {
    await new Promise((resolve) => setTimeout(resolve, pause));
    const found = await call("GET", `decisions?${new URLSearchParams({ id })}`, undefined, signal).catch(() => null);
    if (found?.decisions.length) return found.decisions[0];
  }
}

/** @param {Entry} entry */
function whoAnswered({ route, backend, on_error, error, attempts }) {
  const failures = attempts.filter((it) => it.outcome !== "ok").map((it) => `${it.backend} failed: ${it.cause ?? it.outcome.replace("_", " ")}`);
  const who = `Answered by ${backend ? `${backend}, for ` : ""}the route ${on_error ?? route}`;
  if (on_error) return `${who}, because the route ${route} failed: ${error}`;
  return failures.length ? `${who}, after ${failures.join("; ")}` : `${who}.`;
}

/**
 * Returns the request's record, if it was answered.
 * @param {import("./api.js").Message[]} messages @param {HTMLTextAreaElement} box @param {HTMLElement} note
 * @param {AbortSignal} signal @param {() => Promise<void>} retry
 */
export async function sendInto(messages, box, note, signal, retry) {
  let [id, failure] = ["", ""];
  Object.assign(box, { value: "", placeholder: "Waiting for the answer…" });
  fill(note);
  try {
    for await (const piece of answer(messages, signal, (own) => (id = own))) box.value += piece;
  } catch (error) {
    if (signal.aborted || !(error instanceof Error)) return;
    const isCutOff = error instanceof Unreachable || error instanceof TypeError;
    failure = isCutOff ? "The gateway cannot be reached. Check that it is running." : `There is no whole answer. ${error.message}`;
  }
  box.placeholder = "";
  const entry = failure ? undefined : await recordOf(id, signal);
  if (!failure && !box.value.trim()) failure = "The answer has no text. The model may have called a tool, or spent its output limit on reasoning.";
  fill(note, entry && make("span", "quiet", whoAnswered(entry)), failure && make("span", "bad", failure), failure && button("Try again", retry));
  return entry;
}
