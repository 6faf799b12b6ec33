// Routes: what each does, the map of their utterances, and the health of what they depend on.
import { call } from "./api.js";
import { announce, button, colour, draw, fill, find, make, named } from "./dom.js";

/** @typedef {import("./api.js").Example} Example @typedef {import("./api.js").Point} Point */

const [WIDTH, HEIGHT, MARGIN] = [520, 380, 34];
const [MAX_LABELS, MAX_LEARNED, MAX_OVERLAPS] = [12, 100, 5];
let drawnFor = "";

/** @param {number} count @param {string} noun */
function counted(count, noun) {
  return `${count} ${noun}${count === 1 ? "" : "s"}`;
}

/** @param {Example} example */
function learnedRow(example) {
  const remove = button("Remove", async () => {
    await call("DELETE", `examples/${encodeURIComponent(example.id)}`);
    announce("Removed.");
  });
  const source = example.source === "judge" ? "from the judge" : "a correction";
  return make("li", "row small", make("span", "grow", example.text), make("span", "tag", source), remove);
}

/** @param {string} name @param {import("./api.js").Route | undefined} route @param {Example[]} learned @param {Set<string | undefined>} open */
function routeRow(name, route, learned, open) {
  const tags = route
    ? [route.default && "default", route.guard && "guard", route.rules > 0 && counted(route.rules, "rule"), route.utterance_count > 0 && counted(route.utterance_count, "utterance")]
    : ["removed, so its examples are unused"];
  tags.push(learned.length > 0 && `${learned.length} learned`);
  const unlisted = (route ? route.utterance_count - route.utterances.length : 0) + Math.max(0, learned.length - MAX_LEARNED);
  const details = make(
    "details",
    "",
    make("summary", "", make("strong", "", named(name)), route && make("span", "quiet", ` → ${route.action}`), ...tags.flatMap((tag) => (tag ? [" ", make("span", "tag", tag)] : []))),
    route?.description && make("p", "", route.description),
    route && route.tools.length > 0 && make("p", "quiet", `Tools: ${route.tools.join(", ")}`),
    make("ul", "", ...learned.slice(0, MAX_LEARNED).map(learnedRow), ...(route?.utterances ?? []).map((text) => make("li", "quiet", text))),
    unlisted > 0 && make("p", "quiet", `And ${unlisted} more.`),
  );
  Object.assign(details, { open: open.has(name) }).dataset.route = name;
  return make("li", "", details);
}

/** @param {Point[]} points */
function map(points) {
  if (points.length === 0) return [make("p", "quiet", "No route has utterances.")];
  /** @param {Point} point */
  const at = ({ place }) => [MARGIN + place[0] * (WIDTH - 2 * MARGIN), MARGIN + place[1] * (HEIGHT - 2 * MARGIN)];
  const dots = points.map((point) => {
    const [[cx, cy], title] = [at(point), `${point.route}: ${point.text}${point.rival ? ` (nearest to ${point.rival})` : ""}`];
    return draw("circle", { cx, cy, r: points.length > 200 ? 3.5 : 5, fill: colour(point.route), class: point.rival ? "overlap" : "" }, draw("title", {}, title));
  });
  const byRoute = [...Map.groupBy(points, (point) => point.route)];
  const labels = (byRoute.length > MAX_LABELS ? [] : byRoute).map(([route, own]) => {
    const [x, y] = [0, 1].map((axis) => own.map((point) => at(point)[axis]).sort((a, b) => a - b)[own.length >> 1]);
    return draw("text", { x, y: y - 14 }, route.slice(0, 20));
  });
  const pairs = Map.groupBy(points.filter((point) => point.rival), (point) => [point.route, point.rival].sort().join(" and "));
  const worst = [...pairs].sort((a, b) => b[1].length - a[1].length).slice(0, MAX_OVERLAPS);
  return [
    draw("svg", { class: "map", viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": "A map of the utterances" }, ...dots, ...labels),
    make("p", "quiet", `Similar utterances lie together. ${worst.length ? "A ringed one is nearest to another route's:" : "None is nearest to another route's."}`),
    make("ul", "small", ...worst.map(([pair, own]) => make("li", "", make("strong", "", `${pair}: ${own.length}`), make("span", "quiet", `, such as “${own[0].text.slice(0, 80)}”`)))),
  ];
}

/** @param {import("./api.js").Status} status */
function health(status) {
  /** @param {string} name @param {string} detail @param {string} state @param {boolean} isGood @param {string[]} notes */
  const line = (name, detail, state, isGood, ...notes) =>
    make("li", "", make("div", "row", make("strong", "", name), make("span", "quiet grow", detail), make("span", isGood ? "good" : "bad", state)), ...notes.map((note) => make("p", "bad prose small", note)));
  const reload = status.last_reload;
  const reloaded = reload ? `last reload at ${new Date(reload.time * 1000).toLocaleTimeString()}` : "not reloaded since the start";
  return [
    line("Config", `version ${status.config_version}, ${reloaded}`, reload?.error ? "edit refused" : "in use", !reload?.error, reload?.error ?? ""),
    ...(status.encoder_warning ? [line("Encoder", "matches by meaning", "cannot read much of the traffic", false, status.encoder_warning)] : []),
    ...status.backends.flatMap(({ name, model, replicas }) => replicas.map(({ origin, state }) => line(name, `${model ?? "any model"} at ${origin}`, state, state === "up"))),
    ...status.mcp_servers.map(({ name, connected, tools }) => line(name, `MCP server, ${counted(tools, "tool")}`, connected ? "connected" : "down", connected)),
    ...Object.entries(status.tool_calls).map(([name, outcomes]) => {
      const calls = Object.values(outcomes).reduce((sum, count) => sum + count, 0);
      return line(name, `tool, ${counted(calls, "call")}`, `${calls - (outcomes.ok ?? 0)} failed`, calls === outcomes.ok);
    }),
    ...Object.entries(status.knowledge).map(([name, { ready, documents, pending, error, skipped }]) => {
      const state = error ? "failing" : ready && !pending ? "indexed" : `${pending} chunks to go`;
      return line(name, counted(documents, "document"), state, !error, error ?? "", ...skipped.slice(0, 10).map(({ source, reason }) => `${source}: ${reason}`));
    }),
  ];
}

/** @param {import("./api.js").Status} status */
export async function refreshRoutes(status) {
  const lines = make("ul", "list", ...health(status));
  // Left alone if nothing changed, so that an error can be selected and copied.
  if (!find("health", HTMLElement).lastChild?.isEqualNode(lines)) fill("health", make("h2", "", "Health"), lines);
  if (drawnFor === status.revision) return;
  /** @type {[{routes: import("./api.js").Route[], map: Point[]}, {examples: Example[]}]} */
  const [atlas, { examples }] = await Promise.all([call("GET", "routes"), call("GET", "examples")]);
  const [learned, routes] = [Map.groupBy(examples, (example) => example.route), new Map(atlas.routes.map((route) => [route.name, route]))];
  const open = new Set([...document.querySelectorAll("details")].filter((details) => details.open).map((details) => details.dataset.route));
  const rows = [...new Set([...routes.keys(), ...learned.keys()])].map((name) => routeRow(name, routes.get(name), learned.get(name) ?? [], open));
  fill("route-list", make("h2", "", "Routes"), make("ul", "list", ...rows));
  fill("map", make("h2", "", "Map of the utterances"), ...map(atlas.map));
  drawnFor = status.revision;
}
