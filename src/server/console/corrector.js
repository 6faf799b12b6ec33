// "Should be": teaches a route for a message, and takes that back.
import { call } from "./api.js";
import { announce, button, fill, make, named, onLock, placed, routeNames, shortened } from "./dom.js";

/** @typedef {import("./api.js").Example} Example */

/** What is known to have been taught, by the message's text. @type {Map<string, Example>} */
export const taught = new Map();
onLock(() => taught.clear());

/** @param {Example} example */
export async function unlearn({ id, text }) {
  await call("DELETE", `examples/${encodeURIComponent(id)}`);
  for (const [message, example] of taught) if (example.id === id) taught.delete(message);
  announce(`Removed “${shortened(text, 80)}”.`);
}

/**
 * With many routes, the likeliest get a button and the rest a list.
 * @param {{text: string, requestId?: string, current: string, likely?: string[], canConfirm?: boolean}} message
 */
export function corrector({ text, requestId, current, likely = [], canConfirm = false }) {
  const row = make("div", "row small");
  /** @param {Promise<unknown>} change */
  const after = async (change) => {
    const hadFocus = row.contains(document.activeElement);
    await change;
    show();
    if (hadFocus) [...row.querySelectorAll("[data-place]")].forEach((it) => it instanceof HTMLElement && it.focus({ preventScroll: true }));
  };
  /** @param {string} route */
  const teach = async (route) => {
    const example = await call("POST", "examples", { ...(requestId ? { request_id: requestId } : { text }), route });
    taught.set(text, example);
    announce(`“${shortened(example.text, 80)}” ${example.effect.message}`);
  };
  const choices = () => {
    const others = [...new Set([...likely, ...routeNames])].filter((route) => route !== current);
    const direct = others.length <= 6 ? others : others.filter((route) => likely.includes(route)).slice(0, 3);
    /** @type {HTMLElement[]} */
    const controls = direct.map((route) => button(route, () => after(teach(route))));
    if (direct.length < others.length) {
      const list = make("select", "", new Option("Choose a route", ""), ...others.toSorted().map((route) => new Option(route, route)));
      const confirm = Object.assign(button("Teach", () => after(teach(list.value))), { disabled: true });
      Object.assign(list, { ariaLabel: "Another route", onchange: () => (confirm.disabled = !list.value) });
      controls.push(list, confirm);
    }
    return controls;
  };
  const show = () => {
    const example = taught.get(text);
    if (example) {
      const undo = placed(button("Undo", () => after(unlearn(example))), "corrector");
      return fill(row, make("span", "quiet", { judge: "Taught by the judge:", tune: "Labelled by the teacher:" }[example.source] ?? "Taught:"), named(example.route), undo);
    }
    const confirm = canConfirm && routeNames.includes(current) && button("Right as it is", () => after(teach(current)));
    const controls = choices();
    [confirm, ...controls].flatMap((it) => (it ? [it] : [])).slice(0, 1).forEach((first) => placed(first, "corrector"));
    fill(row, confirm, controls.length > 0 && make("span", "quiet", "Should be"), ...controls);
  };
  show();
  return row;
}
