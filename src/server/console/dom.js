// Builds the page. A string only ever becomes a text node or an attribute's value, and never markup.
import { wasCancelled } from "./api.js";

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

/** @param {number} count @param {string} noun */
export function counted(count, noun) {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}

/** To cents, or else to three figures. @param {number} value */
export function amount(value) {
  const digits = Math.abs(value) >= 1 ? { minimumFractionDigits: 2, maximumFractionDigits: 2 } : { maximumSignificantDigits: 3 };
  return (Math.abs(value) < 1e-10 ? 0 : value).toLocaleString("en", digits);
}

/** @param {number} milliseconds */
export function duration(milliseconds) {
  return milliseconds < 1000 ? `${milliseconds.toFixed(milliseconds < 10 ? 1 : 0)} ms` : `${(milliseconds / 1000).toFixed(1)} s`;
}

/** @param {string} text @param {number} most */
export function shortened(text, most) {
  return text.length > most ? `${text.slice(0, most).toWellFormed()}…` : text;
}

let noticeTimer = 0;

/** @param {string} text */
export function announce(text) {
  fill("notice", text);
  clearTimeout(noticeTimer);
  noticeTimer = setTimeout(() => fill("notice"), 8000);
}

/** @param {string} label @param {() => Promise<void> | void} act */
export function button(label, act) {
  const element = make("button", "", label);
  element.type = "button";
  element.onclick = () => Promise.resolve(act()).catch((error) => wasCancelled(error) || announce(error.message));
  return element;
}

/** The focus goes to the new element with the same `data-place`, or else stays in the box. @param {HTMLElement} box @param {Child[]} children */
export function refill(box, ...children) {
  const focused = box.contains(document.activeElement) ? document.activeElement : null;
  const place = focused instanceof HTMLElement ? focused.dataset.place : undefined;
  fill(box, ...children);
  const same = [...box.querySelectorAll("[data-place]")].find((it) => place && it.getAttribute("data-place") === place);
  if (focused) (same instanceof HTMLElement ? same : box).focus({ preventScroll: true });
}

/** @template {HTMLElement} T @param {T} element @param {string} place */
export function placed(element, place) {
  element.dataset.place = place;
  return element;
}

/** For what a view remembers of the gateway. Whatever is marked `data-private` is emptied too. @param {() => void} forget */
export function onLock(forget) {
  addEventListener("lock", forget);
}
