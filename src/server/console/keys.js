// Keys: lists them, and lets an admin add, change, rotate and revoke those in the store.
import { call, wasCancelled } from "./api.js";
import { amount, announce, button, fill, find, make, onLock, placed, refill } from "./dom.js";

/** @typedef {import("./api.js").Key} Key @typedef {import("./api.js").Session} Session */

const PAGE = 50;
const DEEDS = new Map([
  ["add_key", "added the key"],
  ["change_key", "changed the key"],
  ["rotate_key", "rotated the key"],
  ["revoke_key", "revoked the key"],
  ["add_examples", "added"],
  ["remove_examples", "removed"],
  ["forget", "erased the text of"],
]);
const form = find("key-form", HTMLFormElement);
const search = find("key-search", HTMLInputElement);
const secretBox = find("new-secret", HTMLElement);
const inputs = {
  name: find("key-name", HTMLInputElement),
  team: find("key-team", HTMLSelectElement),
  user: find("key-user", HTMLInputElement),
  amount: find("key-amount", HTMLInputElement),
  per: find("key-per", HTMLSelectElement),
  expires: find("key-expires", HTMLInputElement),
};
/** @type {?Session} */
let session = null;
/** The key that the form is changing. @type {?Key} */
let edited = null;
/** What the lists were last drawn from, so that a refresh with no news leaves them alone. */
let shown = { keys: "", teams: "", auditAt: 0 };

/** @param {string} name */
function pathOf(name) {
  return `keys/${encodeURIComponent(name)}`;
}

/** @param {{name: string, key: string}} made */
function showSecret({ name, key }) {
  const done = button("Done", () => {
    fill(secretBox);
    secretBox.hidden = true;
  });
  // Browsers give a page the clipboard only over https, or on this machine.
  const copy = navigator.clipboard && button("Copy", () => navigator.clipboard.writeText(key).then(() => announce("Copied.")));
  const advice = make("p", "quiet", "Copy it now. Only its hash is kept, so it cannot be shown again.");
  fill(secretBox, make("h2", "", `New key for ${name}`), make("code", "secret", key), advice, make("div", "row", copy, done));
  secretBox.hidden = false;
  secretBox.focus();
}

/** @param {?Key} key */
function edit(key) {
  edited = key;
  form.reset();
  fill("key-problem");
  fill("key-form-title", key ? "Change a key" : "Add a key");
  fill("save-key", key ? "Save" : "Add the key");
  find("cancel-key", HTMLElement).hidden = !key;
  inputs.name.readOnly = !!key;
  if (!key) return;
  inputs.name.value = key.name;
  inputs.team.value = key.team ?? "";
  inputs.user.value = key.user ?? "";
  inputs.amount.value = String(key.budget?.amount ?? "");
  inputs.per.value = key.budget?.per ?? "month";
  inputs.expires.value = key.expires ?? "";
  inputs.team.focus();
}

function terms() {
  const budget = inputs.amount.value ? { ...edited?.budget, amount: inputs.amount.valueAsNumber, per: inputs.per.value } : null;
  const expires = inputs.expires.value.trim() || null;
  // An expiry that has passed would be refused, so it is sent only if it was changed.
  return { team: inputs.team.value || null, user: inputs.user.value.trim() || null, budget, ...(expires !== edited?.expires && { expires }) };
}

async function save() {
  if (edited) {
    await call("PATCH", pathOf(edited.name), terms());
    announce(`Changed ${edited.name}.`);
  } else {
    showSecret(await call("POST", "keys", { name: inputs.name.value.trim(), ...terms() }));
  }
  edit(null);
  await reload();
}

/** @param {Key} key */
async function rotate({ name }) {
  const grace = prompt(`How long may the old key of ${name} go on working? Use 0s if it has leaked.`, "24h");
  if (grace === null) return;
  showSecret(await call("POST", `${pathOf(name)}/rotate`, { grace }));
  await reload();
}

/** @param {Key} key */
async function revoke({ name }) {
  if (!confirm(`Revoke ${name}? It stops working at once, and this cannot be undone.`)) return;
  await call("DELETE", pathOf(name));
  announce(`Revoked ${name}.`);
  await reload();
}

/** @param {Key} key */
function row(key) {
  const { budget, spent } = key;
  const facts = [
    budget ? `${amount(spent[budget.per])} of ${amount(budget.amount)} a ${budget.per}` : `${amount(spent.month)} this month`,
    key.user,
    key.expires && `${key.expired ? "expired" : "expires"} ${key.expires.slice(0, 10)}`,
    key.ends_in ? `ends in ${key.ends_in}` : "in the config",
    key.earlier_key_until && `the old key works until ${new Date(key.earlier_key_until).toLocaleString()}`,
  ];
  /** @param {string} label @param {(key: Key) => Promise<void> | void} act */
  const action = (label, act) => Object.assign(placed(button(label, () => act(key)), `${label} ${key.name}`), { ariaLabel: `${label} ${key.name}` });
  const actions = session?.role === "admin" && key.source === "store" ? [action("Change", edit), action("Rotate", rotate), action("Revoke", revoke)] : [];
  const title = make("span", "grow", make("strong", "", key.name), " ", key.team && make("span", "tag", key.team));
  return make("li", "", make("div", "row small", title, ...actions), make("p", key.expired ? "quiet bad" : "quiet", facts.filter(Boolean).join(" · ")));
}

async function showKeys() {
  const wanted = search.value;
  /** @type {{keys: Key[], next: ?string}} */
  const { keys, next } = await call("GET", `keys?limit=${PAGE}&search=${encodeURIComponent(wanted)}`);
  const drawn = JSON.stringify([keys, next, wanted]);
  if (wanted !== search.value || drawn === shown.keys) return;
  shown.keys = drawn;
  const none = session?.role === "admin" ? "There are no keys yet." : "You have no keys. An admin can make you one.";
  const more = next ? `These are the first ${PAGE}. Search to find the others.` : "";
  fill("keys-note", keys.length > 0 ? more : wanted ? "No key matches." : none);
  refill(find("key-list", HTMLElement), ...keys.map(row));
}

/** Each change is a file of the store, so these are read less often than the keys. */
async function showChanges() {
  if (session?.role !== "admin" || Date.now() - shown.auditAt < 30_000) return;
  shown.auditAt = Date.now();
  /** @type {{changes: {time: string, by: string, action: string, subject: string}[]}} */
  const { changes } = await call("GET", "audit?limit=10");
  const rows = changes.slice(0, 10).map(({ time, by, action, subject }) => {
    return make("li", "", `${by} ${DEEDS.get(action) ?? action} ${subject}`, make("span", "quiet", new Date(time).toLocaleString()));
  });
  fill("audit", ...(rows.length > 0 ? rows : [make("li", "quiet", "Nothing has been changed yet.")]));
}

function reload() {
  shown.auditAt = 0;
  return Promise.all([showKeys(), showChanges()]);
}

/** @param {Session} current */
export async function refreshKeys(current) {
  session = current;
  find("key-tools", HTMLElement).hidden = current.role !== "admin";
  if (JSON.stringify(current.teams) !== shown.teams) {
    shown.teams = JSON.stringify(current.teams);
    fill(inputs.team, new Option("No team", ""), ...(current.teams ?? []).map((team) => new Option(team, team)));
  }
  await Promise.all([showKeys(), showChanges()]);
}

form.onsubmit = (event) => {
  event.preventDefault();
  save().catch((error) => wasCancelled(error) || fill("key-problem", error.message));
};
find("cancel-key", HTMLElement).onclick = () => edit(null);
search.oninput = () => showKeys().catch((error) => wasCancelled(error) || announce(error.message));
onLock(() => {
  shown = { keys: "", teams: "", auditAt: 0 };
  secretBox.hidden = true;
  search.value = "";
  edit(null);
});
