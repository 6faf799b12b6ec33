// Calls to /admin, and the shapes of their replies.

/**
 * @typedef {{role: string, content: string}} Message
 * @typedef {{route: string, stage: string, confidence: number, backend: ?string, reason: string,
 *   candidates: {route: string, confidence: number, threshold: number}[],
 *   nearest: {text: string, route: string, similarity: number}[], intents: {route: string, text: string}[],
 *   reasoning?: string, question?: string, plan?: {goal: string}, tools?: string[],
 *   passages?: {source: string, text: string}[], choice?: {backend: string, score: ?number, cost: ?number, share?: number}[]}} Decision
 * @typedef {{id: string, time: number, route: string, stage: string, confidence: number, reason: string,
 *   backend: ?string, status: number, duration_ms: number, cost: number, unpriced_calls: number, text?: string, error: ?string,
 *   key: ?string, model: ?string, on_error: ?string, example?: ?Example,
 *   attempts: Call[], tool_calls: Call[]}} Entry
 * @typedef {{backend?: string, replica?: number, purpose?: string, tool?: string, outcome: string, status?: number,
 *   start_ms: number, duration_ms: number, cause?: string, provider_request_id?: string}} Call
 * @typedef {{config_version: number, revision: string, last_reload: ?{time: number, error: ?string}, log_text: boolean, ledger: boolean, recording: boolean, routes: string[],
 *   teacher: ?Teacher, encoder_warning: ?string, backends: {name: string, model: ?string, replicas: {origin: string, api_key?: number, state: string,
 *     last_call: ?{outcome: string, cause: ?string}}[]}[],
 *   mcp_servers: {name: string, connected: boolean, tools: number, error: ?string}[], tool_calls: Record<string, Record<string, number>>,
 *   knowledge: Record<string, {ready: boolean, documents: number, pending: number, error: ?string,
 *     skipped: Loss[], partial: Loss[], unlisted: number}>}} Status
 * @typedef {{source: string, reason: string}} Loss
 * @typedef {{name: string, description: ?string, action: string, default: boolean, guard: boolean, rules: number,
 *   tools: string[], utterance_count: number, utterances: string[]}} Route
 * @typedef {{text: string, route: string, place: [number, number], rival: ?string}} Point
 * @typedef {{backend: string, written: string[], waiting: string[], refused: {route: string, reason: string}[]}} Teacher
 * @typedef {{id: string, text: string, route: string, source: string, in_use: boolean}} Example
 * @typedef {{day: string, team: ?string, user: ?string, key: ?string, model: ?string, route: ?string, backend: ?string, requests: number, calls: number, cost: ?number,
 *   baseline_cost: ?number, saving: ?number, estimated_calls: number, unpriced_calls: number}} Sums
 * @typedef {{baseline: ?string, total: Sums, groups: Sums[],
 *   budgets: {key?: string, team?: string, amount: number, per: string, spent: number}[]}} Spend
 * @typedef {{role: "admin" | "viewer" | "user", user: ?string, teams: ?string[], ledger: boolean}} Session
 * @typedef {{name: string, source: string, team: ?string, user: ?string, budget: ?{amount: number, per: string, then?: string},
 *   expires: ?string, expired: boolean, ends_in?: string, earlier_key_until?: ?string, spent: Record<string, number>}} Key
 */

export const STAGES = ["guard", "pin", "continuation", "rule", "semantic", "context", "judge", "clarify", "default", "budget"];

export class NeedsKey extends Error {}

export class Unreachable extends Error {
  message = "The gateway cannot be reached. Check that it is running. This page goes on by itself once it is.";
}

/** Ends every call that was made with the last key, so that no reply comes in after a lock. */
let session = new AbortController();

/** The admin key, or the token of a sign-in. Kept only until the tab is closed. @param {?string} key */
export function useKey(key, isToken = false) {
  session.abort();
  session = new AbortController();
  if (key === null) {
    sessionStorage.removeItem("kind");
    sessionStorage.removeItem("key");
    return;
  }
  sessionStorage.setItem("kind", isToken ? "token" : "key");
  sessionStorage.setItem("key", /^[ -~]*$/.test(key) ? key.trim() : "?");
}

export function hasKey() {
  return sessionStorage.getItem("key") !== null;
}

/** @param {unknown} error */
export function wasCancelled(error) {
  return error instanceof DOMException && error.name === "AbortError";
}

/** Text is sent as it is. @param {string} method @param {string} path @param {object | string} [body] @param {AbortSignal} [signal] */
async function respond(method, path, body, signal) {
  const key = sessionStorage.getItem("key");
  const headers = new Headers(key ? { authorization: `Bearer ${key}` } : {});
  const options = { method, headers, body: typeof body === "object" ? JSON.stringify(body) : body };
  const response = await fetch(`/admin/${path}`, { ...options, signal: AbortSignal.any([session.signal, signal ?? session.signal]) }).catch((error) => {
    throw wasCancelled(error) ? error : new Unreachable();
  });
  const refusal = sessionStorage.getItem("kind") === "token" ? "Your sign-in has ended. Sign in again." : "That is not the admin key.";
  if (response.status === 401) throw new NeedsKey(key ? refusal : "");
  return response;
}

/** @param {Response} response */
export async function accepted(response) {
  if (response.ok) return response;
  const reply = await response.json().catch(() => null);
  throw new Error(reply?.error?.message ?? `The gateway answered ${response.status}.`);
}

/** @param {string} method @param {string} path @param {object | string} [body] @param {AbortSignal} [signal] */
export async function call(method, path, body, signal) {
  return (await accepted(await respond(method, path, body, signal))).json();
}

/** Saves a CSV file. The byte order mark tells Excel that it is UTF-8. @param {string} path @param {string} name */
export async function download(path, name) {
  const file = new Blob(["\ufeff", await (await accepted(await respond("GET", path))).text()], { type: "text/csv" });
  const link = Object.assign(document.createElement("a"), { href: URL.createObjectURL(file), download: name });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

/** The pieces of an answer, as they come. @param {Message[]} messages @param {AbortSignal} signal @param {(id: string) => void} noteId */
export async function* answer(messages, signal, noteId) {
  const response = await respond("POST", "chat", { model: "auto", messages, stream: true }, signal);
  noteId(response.headers.get("x-request-id") ?? "");
  await accepted(response);
  const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
  let unread = "";
  for (let read = await reader?.read(); read && !read.done; read = await reader?.read()) {
    const events = (unread + read.value).split("\n\n");
    unread = events.pop() ?? "";
    for (const event of events) {
      const data = event.split("\n").filter((line) => line.startsWith("data:")).map((line) => line.slice(5)).join("\n").trim();
      if (!data || data === "[DONE]") continue;
      const chunk = JSON.parse(data);
      if (chunk.error) throw new Error(chunk.error.message);
      yield String(chunk.choices?.[0]?.delta?.content ?? "");
    }
  }
}
