// Signs in through the company's provider. The gateway's `sign_in/console.rs` is the other half.
import { Unreachable, accepted, useKey } from "./api.js";

/** @param {object} [step] Without one, it asks how a person may sign in. */
async function ask(step) {
  const options = step && { method: "POST", body: JSON.stringify({ redirect_uri: `${location.origin}/ui`, ...step }) };
  const response = await fetch("/ui/sign-in", options).catch(() => Promise.reject(new Unreachable()));
  return (await accepted(response)).json();
}

/** @returns {Promise<{provider: boolean, admin_key: boolean}>} */
export function waysIn() {
  return ask();
}

export async function leaveForProvider() {
  const { url, ...secrets } = await ask({});
  sessionStorage.setItem("flow", JSON.stringify({ ...secrets, view: location.hash }));
  location.assign(url);
}

/** Does nothing unless the provider has just sent the browser back here. */
export async function returnFromProvider() {
  const query = new URLSearchParams(location.search);
  if (!query.has("code") && !query.has("error")) return;
  const flow = JSON.parse(sessionStorage.getItem("flow") ?? "null");
  sessionStorage.removeItem("flow");
  history.replaceState(null, "", `/ui${flow?.view ?? ""}`);
  // Otherwise another site could send a person here with a code of its own.
  if (!flow || query.get("state") !== flow.state) throw new Error("That sign-in did not begin in this tab. Sign in again.");
  if (query.has("error")) throw new Error(`The provider refused the sign-in: ${query.get("error_description") ?? query.get("error")}`);
  const { token } = await ask({ answer: { code: query.get("code"), verifier: flow.verifier, nonce: flow.nonce } });
  useKey(token, true);
}
