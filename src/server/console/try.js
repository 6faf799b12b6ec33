// Try: a conversation, and the decision that it would get.
import { STAGES, answer, call } from "./api.js";
import { bars, card, corrector, fill, find, make, named, percent } from "./dom.js";

const TYPING_PAUSE_MS = 250;
const [composer, message, turns] = [find("composer", HTMLFormElement), find("message", HTMLTextAreaElement), find("turns", HTMLElement)];
let [deciding, sending] = [new AbortController(), new AbortController()];
let [timer, shownFor] = [0, ""];

/** The conversation up to its last user message. */
function messages() {
  const all = [...composer.querySelectorAll("textarea")].filter((box) => box.value.trim());
  const spoken = all.map((box) => ({ role: box.dataset.role ?? "user", content: box.value }));
  return spoken.slice(0, spoken.findLastIndex(({ role }) => role === "user") + 1);
}

/** @param {string} role @param {string} text */
function addTurn(role, text) {
  const box = make("textarea", "");
  Object.assign(box, { value: text, rows: 1 }).dataset.role = role;
  turns.append(make("label", "", role === "user" ? "User" : "Assistant", box));
  return box;
}

/** Moves the message into the history, and returns the box for the reply to it. */
function commit() {
  addTurn("user", message.value);
  message.value = "";
  return addTurn("assistant", "");
}

/** @param {import("./api.js").Decision} decision @param {string} text */
function explain(decision, text) {
  const { route, backend, candidates, intents, passages, tools } = decision;
  const reached = STAGES.indexOf(decision.stage);
  const stages = STAGES.map((stage, position) => {
    const tag = make("li", `tag ${position === reached ? "decided" : position > reached ? "unreached" : ""}`, stage);
    tag.ariaCurrent = position === reached ? "step" : null;
    return tag;
  });
  const verdict = make("strong", "verdict", named(route));
  verdict.role = "status";
  const judged = [decision.reasoning, decision.plan && `Goal: ${decision.plan.goal}`, decision.question].filter(Boolean);
  const shown = candidates.slice(0, 6).map((candidate) => ({ ...candidate, share: candidate.confidence }));
  fill(
    "decision",
    card(
      "Decision",
      make("div", "row", verdict, make("span", "quiet", `${percent(decision.confidence)} sure${backend ? `, to ${backend}` : ""}`)),
      make("p", "", decision.reason),
      make("ol", "row", ...stages),
      corrector({ text }, route, candidates.map((candidate) => candidate.route)),
    ),
    judged.length > 0 && card("The judge", ...judged.map((line) => make("p", "prose", line))),
    intents.length > 1 && card("Parts", ...intents.map((part) => make("div", "row", named(part.route), make("span", "grow", part.text)))),
    shown.length > 0 && card("Routes by meaning", bars(shown), make("p", "quiet", "The best route is taken if it passes its mark.")),
    tools && card("Tools offered", make("ul", "row", ...tools.map((name) => make("li", "tag", name)))),
    passages && card("Passages", make("ol", "list", ...passages.map((passage) => make("li", "", make("span", "quiet", passage.source), passage.text)))),
  );
  const nearest = decision.nearest.map((near) =>
    make("li", "", make("div", "row", make("span", "grow", near.text), named(near.route), make("span", "quiet number", near.similarity.toFixed(2)))),
  );
  fill("nearest", make("h2", "", "Nearest utterances"), make("ol", "list", ...nearest));
  find("nearest", HTMLElement).hidden = nearest.length === 0;
}

async function decide() {
  deciding.abort();
  const { signal } = (deciding = new AbortController());
  const spoken = messages();
  /** @param {HTMLElement} note */
  const showOnly = (note) => {
    fill("decision", note);
    find("nearest", HTMLElement).hidden = true;
  };
  if (spoken.length === 0) return showOnly(card("Decision", make("p", "quiet", "Type a message to see where it would go, and why.")));
  try {
    explain(await call("POST", "route", { model: "auto", messages: spoken }, signal), spoken[spoken.length - 1].content);
  } catch (error) {
    if (!signal.aborted && error instanceof Error) showOnly(make("p", "problem", error.message));
  }
}

async function send() {
  const sendButton = find("send", HTMLButtonElement);
  if (!message.value.trim() || sendButton.disabled) return;
  const [spoken, box, { signal }] = [messages(), commit(), (sending = new AbortController())];
  sendButton.disabled = true;
  box.placeholder = "Waiting for the answer…";
  message.focus();
  try {
    for await (const piece of answer(spoken, signal)) box.value += piece;
  } catch (error) {
    if (!signal.aborted && error instanceof Error) box.after(make("span", "bad", error.message));
  }
  box.placeholder = "";
  sendButton.disabled = false;
}

/** Decides again once the config or the learned examples have changed. @param {import("./api.js").Status} status */
export async function refreshTry(status) {
  if (shownFor !== status.revision) {
    shownFor = status.revision;
    await decide();
  }
}

composer.oninput = () => {
  clearTimeout(timer);
  timer = setTimeout(decide, TYPING_PAUSE_MS);
};
composer.onsubmit = (event) => {
  event.preventDefault();
  send();
};
message.onkeydown = (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) composer.requestSubmit();
};
find("add-turn", HTMLElement).onclick = () => commit().focus();
find("clear", HTMLElement).onclick = () => {
  sending.abort();
  fill(turns);
  composer.reset();
  message.focus();
  decide();
};
