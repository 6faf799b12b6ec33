// Calls to /admin, and the shapes of their replies.

/**
 * @typedef {{role: string, content: string}} Message
 * @typedef {{route: string, stage: string, confidence: number, backend: ?string, reason: string,
 *   candidates: {route: string, confidence: number, threshold: number}[],
 *   nearest: {text: string, route: string, similarity: number}[], intents: {route: string, text: string}[],
 *   reasoning?: string, question?: string, plan?: {goal: string}, tools?: string[],
 *   passages?: {source: string, text: string}[]}} Decision
 * @typedef {{id: string, time: number, route: string, stage: string, confidence: number, reason: string,
 *   backend: ?string, status: number, duration_ms: number, cost: number, text?: string, error: ?string,
 *   attempts: Call[], tool_calls: Call[]}} Entry
 * @typedef {{backend?: string, replica?: number, purpose?: string, tool?: string, outcome: string, status?: number,
 *   start_ms: number, duration_ms: number, cause?: string, provider_request_id?: string}} Call
 * @typedef {{config_version: number, revision: string, last_reload: ?{time: number, error: ?string}, log_text: boolean, routes: string[],
 *   encoder_warning: ?string, backends: {name: string, model: ?string, replicas: {origin: string, state: string}[]}[],
 *   mcp_servers: {name: string, connected: boolean, tools: number}[], tool_calls: Record<string, Record<string, number>>,
 *   knowledge: Record<string, {ready: boolean, documents: number, pending: number, error: ?string,
 *     skipped: {source: string, reason: string}[]}>}} Status
 * @typedef {{name: string, description: ?string, action: string, default: boolean, guard: boolean, rules: number,
 *   tools: string[], utterance_count: number, utterances: string[]}} Route
 * @typedef {{text: string, route: string, place: [number, number], rival: ?string}} Point
 * @typedef {{id: string, text: string, route: string, source: string, in_use: boolean}} Example
 */

export const STAGES = ["guard", "pin", "continuation", "rule", "semantic", "context", "judge", "clarify", "default"];

export class NeedsKey extends Error {}

/** Kept only until the tab is closed. @param {string} key */
export function useKey(key) {
  sessionStorage.setItem("key", /^[ -~]*$/.test(key) ? key.trim() : "?");
}

/** @param {string} method @param {string} path @param {object} [body] @param {AbortSignal} [signal] */
async function request(method, path, body, signal) {
  const key = sessionStorage.getItem("key");
  const headers = new Headers(key ? { authorization: `Bearer ${key}` } : {});
  const response = await fetch(`/admin/${path}`, { method, headers, body: body && JSON.stringify(body), signal });
  if (response.status === 401) throw new NeedsKey(key ? "That is not the admin key." : "");
  if (response.ok) return response;
  const reply = await response.json().catch(() => null);
  throw new Error(reply?.error?.message ?? `The gateway answered ${response.status}.`);
}

/** @param {string} method @param {string} path @param {object} [body] @param {AbortSignal} [signal] */
export async function call(method, path, body, signal) {
  return (await request(method, path, body, signal)).json();
}

/** The pieces of an answer, as they come. @param {Message[]} messages @param {AbortSignal} signal */
export async function* answer(messages, signal) {
  const response = await request("POST", "chat", { model: "auto", messages, stream: true }, signal);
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
