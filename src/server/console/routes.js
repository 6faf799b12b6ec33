// Routes: what each does, the map of their utterances, and the health of what they depend on.
import { call } from "./api.js";
import { unlearn } from "./corrector.js";
import { button, colour, counted, draw, fill, find, make, named, onLock, placed, refill } from "./dom.js";

/** @typedef {import("./api.js").Example} Example @typedef {import("./api.js").Point} Point */
/** @typedef {{name: string, route?: import("./api.js").Route, learned: Example[]}} Listed */

const [WIDTH, HEIGHT, MARGIN] = [520, 380, 34];
const [MAX_LABELS, LEARNED_AT_ONCE, MAX_OVERLAPS] = [12, 100, 5];
const [search, list] = [find("route-search", HTMLInputElement), find("route-list", HTMLElement)];
/** @type {Record<string, string>} */
const SOURCES = { person: "a correction", judge: "from the judge", tune: "model-labelled", teacher: "model-written" };
let drawnFor = "";
/** @type {{routes: Listed[], points: Point[]}} */
let atlas = { routes: [], points: [] };
/** How many learned examples each open route shows. @type {Map<string, number>} */
const opened = new Map();

/** @param {Example} example */
function learnedRow(example) {
  const isWritten = example.source === "teacher";
  const row = make("li", "row small", make("span", "grow", example.text), make("span", "tag", SOURCES[example.source]));
  const remove = async () => {
    await unlearn(example);
    const neighbour = (row.nextElementSibling ?? row.previousElementSibling)?.querySelector("button");
    (neighbour ?? row.closest("details")?.querySelector("summary"))?.focus();
    row.remove();
  };
  row.append(placed(button(isWritten ? "Strike out" : "Remove", remove), `example ${example.id}`));
  return row;
}

/** Within a route that is found by its name, all is shown. @param {Listed} listed @param {string} wanted */
function matches({ name, route, learned }, wanted) {
  const isNamed = `${name} ${route?.description ?? ""}`.toLowerCase().includes(wanted);
  /** @param {string} text */
  const has = (text) => isNamed || text.toLowerCase().includes(wanted);
  return { isNamed, learned: learned.filter((example) => has(example.text)), utterances: (route?.utterances ?? []).filter(has) };
}

/** @param {Listed} listed @param {ReturnType<typeof matches>} found */
function routeRow({ name, route, learned }, found) {
  const tags = route
    ? [route.default && "default", route.guard && "guard", route.rules > 0 && counted(route.rules, "rule"), route.utterance_count > 0 && counted(route.utterance_count, "utterance")]
    : ["removed, so its examples are unused"];
  const written = learned.filter((example) => example.source === "teacher").length;
  tags.push(learned.length > written && `${learned.length - written} learned`, written > 0 && `${written} model-written`);
  const [shown, unlisted] = [opened.get(name) ?? LEARNED_AT_ONCE, route ? route.utterance_count - route.utterances.length : 0];
  const showMore = () => {
    opened.set(name, shown + LEARNED_AT_ONCE);
    render();
    const first = list.querySelector(`[data-place="example ${CSS.escape(found.learned[shown].id)}"]`);
    if (first instanceof HTMLElement) first.focus();
  };
  const summary = make("summary", "", make("strong", "", named(name)), route && make("span", "quiet", ` → ${route.action}`), ...tags.flatMap((tag) => (tag ? [" ", make("span", "tag", tag)] : [])));
  const details = make(
    "details",
    "",
    placed(summary, `route ${name}`),
    route?.description && make("p", "", route.description),
    route && route.tools.length > 0 && make("p", "quiet", `Tools: ${route.tools.join(", ")}`),
    make("ul", "", ...found.learned.slice(0, shown).map(learnedRow)),
    found.learned.length > shown && make("div", "small", button(`Show more of the ${found.learned.length} learned`, showMore)),
    make("ul", "", ...found.utterances.map((text) => make("li", "quiet", text))),
    unlisted > 0 && make("p", "quiet", `And ${counted(unlisted, "more utterance")}.`),
  );
  details.open = opened.has(name) || !found.isNamed;
  summary.onclick = () => void (details.open ? opened.delete(name) : opened.set(name, shown));
  return make("li", "", details);
}

function render() {
  const wanted = search.value.trim().toLowerCase();
  const all = atlas.routes.map((listed) => ({ listed, found: matches(listed, wanted) }));
  const matching = all.filter(({ found }) => found.isNamed || found.learned.length + found.utterances.length > 0);
  fill("routes-note", wanted ? `${matching.length} of ${counted(all.length, "route")} match.` : `${counted(all.length, "route")}.`);
  refill(list, ...matching.map(({ listed, found }) => routeRow(listed, found)));
  fill("map", make("h2", "", "Map of the utterances"), ...map(atlas.points, new Set(matching.map(({ listed }) => listed.name))));
}

/** @param {Point[]} points @param {Set<string>} chosen */
function map(points, chosen) {
  if (points.length === 0) return [make("p", "quiet", "No route has utterances.")];
  /** @param {Point} point */
  const at = ({ place }) => [MARGIN + place[0] * (WIDTH - 2 * MARGIN), MARGIN + place[1] * (HEIGHT - 2 * MARGIN)];
  const dots = points.map((point) => {
    const [[cx, cy], title] = [at(point), `${point.route}: ${point.text}${point.rival ? ` (nearest to ${point.rival})` : ""}`];
    return draw("circle", { cx, cy, r: points.length > 200 ? 3.5 : 5, fill: colour(point.route), class: `${point.rival ? "overlap" : ""} ${chosen.has(point.route) ? "" : "faint"}` }, draw("title", {}, title));
  });
  const byRoute = [...Map.groupBy(points, (point) => point.route)].filter(([route]) => chosen.has(route));
  const labels = (byRoute.length > MAX_LABELS ? [] : byRoute).map(([route, own]) => {
    const [x, y] = [0, 1].map((axis) => own.map((point) => at(point)[axis]).sort((a, b) => a - b)[own.length >> 1]);
    return draw("text", { x, y: y - 14 }, route.slice(0, 20));
  });
  const pairs = Map.groupBy(points.filter((point) => point.rival), (point) => [point.route, point.rival].sort().join(" and "));
  const worst = [...pairs].sort((a, b) => b[1].length - a[1].length).slice(0, MAX_OVERLAPS);
  return [
    draw("svg", { class: "map", viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": "A map of the utterances" }, ...dots, ...labels),
    Object.assign(make("ul", "row small legend", ...byRoute.map(([route]) => make("li", "", named(route)))), { ariaLabel: "Legend", tabIndex: 0 }),
    make("p", "quiet", `Similar utterances lie together. ${worst.length ? "A ringed one is nearest to another route's:" : "None is nearest to another route's."}`),
    make("ul", "small", ...worst.map(([pair, own]) => make("li", "", make("strong", "", `${pair}: ${own.length}`), make("span", "quiet", `, such as “${own[0].text.slice(0, 80)}”`)))),
  ];
}

/** @param {import("./api.js").Status} status */
function health(status) {
  /** @param {string} name @param {string} detail @param {string} state @param {?boolean} isGood @param {string[]} notes */
  const line = (name, detail, state, isGood, ...notes) =>
    make("li", "", make("div", "row", make("strong", "", name), make("span", "quiet grow", detail), make("span", isGood === null ? "quiet" : isGood ? "good" : "bad", state)), ...notes.map((note) => make("p", "bad prose small", note)));
  /** @param {import("./api.js").Teacher} teacher */
  const teacherLine = ({ backend, written, waiting, refused }) => {
    const detail = `${backend}, with examples for ${counted(written.length, "route")}`;
    if (refused.length > 0) return line("Teacher", detail, `not used for ${counted(refused.length, "route")}`, false, `${refused[0].route}: ${refused[0].reason}`);
    return waiting.length > 0 ? line("Teacher", detail, `${counted(waiting.length, "route")} waiting`, null) : line("Teacher", detail, "up to date", true);
  };
  const reload = status.last_reload;
  const reloaded = reload ? `last reload at ${new Date(reload.time * 1000).toLocaleTimeString()}` : "not reloaded since the start";
  return [
    line("Config", `version ${status.config_version}, ${reloaded}`, reload?.error ? "edit refused" : "in use", !reload?.error),
    ...(status.encoder_warning ? [line("Encoder", "matches by meaning", "cannot read much of the traffic", false, status.encoder_warning)] : []),
    ...(status.teacher ? [teacherLine(status.teacher)] : []),
    ...status.backends.flatMap(({ name, model, replicas }) =>
      replicas.map(({ origin, api_key, state, last_call }) => {
        const where = `${model ?? "any model"} at ${origin}${api_key === undefined ? "" : `, with api_keys[${api_key}]`}`;
        if (!last_call) return line(name, where, "Not tried yet", null);
        if (last_call.outcome === "ok") return line(name, where, state, state === "up");
        return line(name, where, `${state === "up" ? "last call" : state}: ${last_call.outcome.replace("_", " ")}`, false, last_call.cause ?? "");
      }),
    ),
    ...status.mcp_servers.map(({ name, connected, tools, error }) => line(name, `MCP server, ${counted(tools, "tool")}`, connected ? "connected" : "down", connected, error ?? "")),
    ...Object.entries(status.tool_calls).map(([name, outcomes]) => {
      const calls = Object.values(outcomes).reduce((sum, count) => sum + count, 0);
      return line(name, `tool, ${counted(calls, "call")}`, `${calls - (outcomes.ok ?? 0)} failed`, calls === outcomes.ok);
    }),
    ...Object.entries(status.knowledge).map(([name, { ready, documents, pending, error, skipped, partial, unlisted }]) => {
      const state = error ? "failing" : ready && !pending ? "indexed" : `${pending} chunks to go`;
      const losses = [...partial.map((it) => `${it.source} is only partly read: ${it.reason}`), ...skipped.map((it) => `${it.source} is skipped: ${it.reason}`)];
      const row = line(name, counted(documents, "document"), state, !error, error ?? "");
      if (unlisted > 0) losses.push(`And ${unlisted} more, which \`pointsman documents\` names.`);
      if (losses.length > 0) row.append(Object.assign(make("ul", "bad small legend", ...losses.map((loss) => make("li", "", loss))), { tabIndex: 0 }));
      return row;
    }),
  ];
}

/** @param {import("./api.js").Status} status @param {import("./api.js").Session} session */
export async function refreshRoutes(status, session) {
  const lines = make("ul", "list", ...health(status));
  // Left alone if nothing changed, so that an error can be selected and copied.
  if (!find("health", HTMLElement).lastChild?.isEqualNode(lines)) fill("health", make("h2", "", "Health"), lines);
  // Learned examples are users' messages, so a viewer sees only the health.
  for (const id of ["route-card", "map"]) find(id, HTMLElement).hidden = session.role !== "admin";
  if (session.role !== "admin" || drawnFor === status.revision) return;
  if (!drawnFor) {
    fill("routes-note", "Loading the routes…");
    fill("map", make("h2", "", "Map of the utterances"), make("p", "quiet", "Drawing…"));
  }
  /** @type {[{routes: import("./api.js").Route[], map: Point[]}, {examples: Example[]}]} */
  const [drawn, { examples }] = await Promise.all([call("GET", "routes"), call("GET", "examples")]);
  const [learned, routes] = [Map.groupBy(examples, (example) => example.route), new Map(drawn.routes.map((route) => [route.name, route]))];
  const names = [...new Set([...routes.keys(), ...learned.keys()])];
  atlas = { routes: names.map((name) => ({ name, route: routes.get(name), learned: learned.get(name) ?? [] })), points: drawn.map };
  drawnFor = status.revision;
  render();
}

search.oninput = () => drawnFor && render();
onLock(() => ([drawnFor, atlas] = ["", { routes: [], points: [] }]));
