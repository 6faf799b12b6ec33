// Builds the page. A string only ever becomes a text node or an attribute's value, and never markup.
import { NeedsKey, call } from "./api.js";

/** @typedef {Node | string | false | null | undefined} Child */

/** @type {string[]} */
export let routeNames = [];

/** @param {string[]} names */
export function knowRoutes(names) {
  routeNames = names;
}

/** @template {Element} T @param {string} id @param {new () => T} kind */
export function find(id, kind) {
  const element = document.getElementById(id);
  if (element instanceof kind) return element;
  throw new Error(`The page has no ${id}.`);
}

/** @param {Element | string} target @param {Child[]} children */
export function fill(target, ...children) {
  const element = typeof target === "string" ? find(target, HTMLElement) : target;
  element.replaceChildren(...children.flatMap((child) => (child ? [child] : [])));
}

/** @template {keyof HTMLElementTagNameMap} K @param {K} tag @param {string} classes @param {Child[]} children */
export function make(tag, classes, ...children) {
  const element = document.createElement(tag);
  element.className = classes;
  fill(element, ...children);
  return element;
}

/** @param {string} tag @param {Record<string, string | number>} attributes @param {Child[]} children */
export function draw(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  fill(element, ...children);
  return element;
}

/** @param {string} title @param {Child[]} children */
export function card(title, ...children) {
  return make("div", "card", make("h2", "", title), ...children);
}

/** @param {number} share */
export function percent(share) {
  return `${Math.round(share * 100)}%`;
}

/** Steps of the golden angle keep neighbouring routes apart. @param {string} route */
export function colour(route) {
  return `oklch(0.66 0.16 ${(255 + routeNames.indexOf(route) * 137.5) % 360})`;
}

/** @param {string} route */
export function named(route) {
  const dot = make("span", "dot");
  dot.style.background = colour(route);
  return make("span", "", dot, route);
}

/** @param {{route: string, share: number, threshold?: number}[]} rows */
export function bars(rows) {
  const cells = rows.flatMap(({ route, share, threshold }) => {
    const [filled, mark] = [make("div", "fill"), make("div", "threshold")];
    Object.assign(filled.style, { width: percent(share), background: colour(route) });
    mark.style.left = percent(threshold ?? 0);
    const track = make("div", "track", filled, threshold !== undefined && mark);
    if (threshold !== undefined) Object.assign(track, { role: "img", title: `Threshold: ${percent(threshold)}` });
    return [named(route), track, make("span", "number", percent(share))];
  });
  return make("div", "bars", ...cells);
}

let noticeTimer = 0;

/** @param {string} text */
export function announce(text) {
  fill("notice", text);
  clearTimeout(noticeTimer);
  noticeTimer = setTimeout(() => fill("notice"), 5000);
}

/** Shows a failure, or with `null` clears it. @param {unknown} error */
export function report(error) {
  const isLocked = error instanceof NeedsKey;
  const message = error instanceof TypeError ? "The gateway cannot be reached." : error instanceof Error ? error.message : "";
  fill("problem", message);
  find("problem", HTMLElement).hidden = !message;
  find("sign-in", HTMLElement).hidden = !isLocked;
  find("views", HTMLElement).hidden = isLocked;
  if (isLocked) find("key", HTMLElement).focus();
}

/** @param {string} label @param {() => Promise<void> | void} act */
export function button(label, act) {
  const element = make("button", "", label);
  element.type = "button";
  element.onclick = () => Promise.resolve(act()).catch((error) => announce(error.message));
  return element;
}

/**
 * Buttons that each teach a route for this message. With many routes, the likeliest get one and the rest a list.
 * @param {{text: string} | {request_id: string}} message @param {string} current @param {string[]} likely
 */
export function corrector(message, current, likely) {
  /** @param {string} route */
  const teach = async (route) => {
    const { effect } = await call("POST", "examples", { ...message, route });
    announce(effect.message);
  };
  const others = [...new Set([...likely, ...routeNames])].filter((route) => route !== current);
  const direct = others.length <= 6 ? others : others.filter((route) => likely.includes(route)).slice(0, 3);
  const row = make("div", "row small", make("span", "quiet", "Should be"), ...direct.map((route) => button(route, () => teach(route))));
  if (direct.length < others.length) {
    const list = make("select", "", ...others.toSorted().map((route) => new Option(route, route)));
    list.ariaLabel = "Another route";
    row.append(list, button("Teach", () => teach(list.value)));
  }
  return others.length > 0 && row;
}
