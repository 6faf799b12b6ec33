// Try: a conversation, and the decision that it would get.
import { STAGES, Unreachable, call, wasCancelled } from "./api.js";
import { corrector } from "./corrector.js";
import { amount, bars, card, fill, find, make, named, onLock, percent, refill } from "./dom.js";
import { sendInto } from "./send.js";

const TYPING_PAUSE_MS = 250;
const [composer, message, turns] = [find("composer", HTMLFormElement), find("message", HTMLTextAreaElement), find("turns", HTMLElement)];
let [deciding, sending] = [new AbortController(), new AbortController()];
let [timer, shownFor] = [0, ""];
const [decisionBox, nearestBox] = [find("decision", HTMLElement), find("nearest", HTMLElement)];
/** Who answered the conversation that was sent last. */
let answered = { messages: "", by: "" };

/** A decision for an earlier text must not be taken for this one's, or be corrected. @param {boolean} isPending */
function setPending(isPending) {
  fill("pending", isPending && "Deciding…");
  for (const box of [decisionBox, nearestBox]) Object.assign(box, { inert: isPending, ariaBusy: String(isPending) });
}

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
  turns.scrollTop = turns.scrollHeight;
  return box;
}

/** Moves the message into the history, and returns the box for the reply to it. */
function commit() {
  addTurn("user", message.value);
  message.value = "";
  return addTurn("assistant", "");
}

/** @param {import("./api.js").Decision} decision @param {import("./api.js").Message[]} spoken */
function explain(decision, spoken) {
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
  const expected = (decision.choice ?? []).map((it) => {
    const figures = `${it.share === undefined ? (it.score?.toFixed(2) ?? "no estimate") : percent(it.share)} · ${it.cost === null ? "unpriced" : amount(it.cost)}`;
    return make("li", "", make("div", "row", make(it.backend === backend ? "strong" : "span", "grow", it.backend), make("span", "number", figures)));
  });
  const other = answered.messages === JSON.stringify(spoken) && answered.by !== (backend ?? route) && answered.by;
  refill(
    decisionBox,
    card(
      "Decision",
      make("div", "row", verdict, make("span", "quiet", `${percent(decision.confidence)} sure${backend ? `, to ${backend}` : ""}`)),
      other && make("p", "bad", `That was the plan, but ${other} answered.`),
      make("p", "", decision.reason),
      make("ol", "row", ...stages),
      corrector({ text: spoken[spoken.length - 1].content, current: route, likely: candidates.map((candidate) => candidate.route) }),
    ),
    judged.length > 0 && card("The judge", ...judged.map((line) => make("p", "prose", line))),
    expected.length > 0 && card(decision.choice?.[0].share === undefined ? "Expected score and cost" : "Share and expected cost", make("ul", "list", ...expected)),
    intents.length > 1 && card("Parts", ...intents.map((part) => make("div", "row", named(part.route), make("span", "grow", part.text)))),
    shown.length > 0 && card("Routes by meaning", bars(shown), make("p", "quiet", "The best route is taken if it passes its mark.")),
    tools && card("Tools offered", make("ul", "row", ...tools.map((name) => make("li", "tag", name)))),
    passages && card("Passages", make("ol", "list", ...passages.map((passage) => make("li", "", make("span", "quiet", passage.source), passage.text)))),
  );
  const nearest = decision.nearest.map((near) =>
    make("li", "", make("div", "row", make("span", "grow", near.text), named(near.route), make("span", "quiet number", near.similarity.toFixed(2)))),
  );
  fill("nearest", make("h2", "", "Nearest utterances"), make("ol", "list", ...nearest));
  nearestBox.hidden = nearest.length === 0;
}

async function decide() {
  clearTimeout(timer);
  deciding.abort();
  const { signal } = (deciding = new AbortController());
  const spoken = messages();
  /** @param {HTMLElement} note */
  const showOnly = (note) => {
    fill(decisionBox, note);
    nearestBox.hidden = true;
  };
  try {
    if (spoken.length === 0) showOnly(card("Decision", make("p", "quiet", "Type a message to see where it would go, and why.")));
    else explain(await call("POST", "route", { model: "auto", messages: spoken }, signal), spoken);
  } catch (error) {
    if (wasCancelled(error) || !(error instanceof Error)) return;
    // So that the next refresh that gets through decides again.
    if (error instanceof Unreachable) shownFor = "";
    showOnly(make("p", "problem", error instanceof Unreachable ? "There is no decision while the gateway cannot be reached." : error.message));
  }
  setPending(false);
}

/** @param {import("./api.js").Message[]} spoken @param {HTMLTextAreaElement} box @param {HTMLElement} note */
async function ask(spoken, box, note) {
  const sendButton = find("send", HTMLButtonElement);
  if (sendButton.disabled) return;
  const { signal } = (sending = new AbortController());
  sendButton.disabled = true;
  message.focus();
  const entry = await sendInto(spoken, box, note, signal, () => ask(spoken, box, note));
  sendButton.disabled = false;
  turns.scrollTop = turns.scrollHeight;
  if (!entry) return;
  answered = { messages: JSON.stringify(spoken), by: entry.on_error ? `the route ${entry.on_error}` : (entry.backend ?? entry.route) };
  await decide();
}

function send() {
  if (!message.value.trim() || find("send", HTMLButtonElement).disabled) return;
  const [spoken, box, note] = [messages(), commit(), make("div", "row small answered")];
  turns.append(Object.assign(note, { role: "status" }));
  ask(spoken, box, note);
}

/** Decides again once the config or the learned examples have changed. @param {import("./api.js").Status} status */
export async function refreshTry(status) {
  if (shownFor !== status.revision) {
    shownFor = status.revision;
    await decide();
  }
}

composer.oninput = () => {
  deciding.abort();
  setPending(true);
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
onLock(() => {
  sending.abort();
  clearTimeout(timer);
  [shownFor, answered] = ["", { messages: "", by: "" }];
});
