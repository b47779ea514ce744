// A session from top to bottom: what the agent did on the left, and what it was told on the right.

import { count, el, empty, svg, tone, toolName, visible, words } from "./dom.js";

const [WIDTH, BOX_WIDTH, BOX_HEIGHT, ROW, MARGIN] = [460, 190, 42, 60, 6];
const MAX_LABEL = 20;
// So many of the last rows are drawn even if nothing is wrong with them. Earlier quiet ones are folded.
const RECENT_ROWS = 8;

const isAction = (node) => ["tool_call", "subagent_invocation"].includes(node.kind);
const isNotable = (node) => node.kind === "user_prompt" || tone(node.decision) === "bad" || node.outcome === "unknown" || (node.severity ?? "low") !== "low";

// A row is one step. A call shares it with its result.
function rowsOf(nodes) {
  const rows = new Map();
  for (const node of nodes) {
    const row = node.kind === "tool_result" && rows.get(node.parent);
    if (row?.length === 1 && isAction(row[0])) row.push(node);
    else rows.set(node.id, [node]);
  }
  return [...rows.values()];
}

// Gives each node that is drawn a place, and each run of steps that are not a line.
function layOut(nodes, matters) {
  const [places, folds, rows] = [new Map(), [], rowsOf(nodes)];
  let y = MARGIN;
  const fold = (steps, isQuiet) => {
    if (steps === 0) return;
    if (folds.at(-1)?.end !== y) folds.push({ steps: 0, isQuiet, y, end: (y += ROW / 2) });
    folds.at(-1).steps += steps;
    folds.at(-1).isQuiet &&= isQuiet;
  };
  rows.forEach((row, at) => {
    fold(row[0].omitted, false);
    if (at < rows.length - RECENT_ROWS && !row.some(matters)) return fold(row[0].kind === "tool_result" ? 0 : 1, true);
    row.forEach((node) => places.set(node.id, { x: isAction(node) ? MARGIN : WIDTH - MARGIN - BOX_WIDTH, y }));
    y += ROW;
  });
  return { places, folds, height: y - ROW + BOX_HEIGHT + MARGIN };
}

function edge(from, to, name) {
  const inner = ({ x }) => (x === MARGIN ? x + BOX_WIDTH : x);
  const shift = from.y === to.y ? -6 : 8;
  const [y1, y2] = [from.y + BOX_HEIGHT / 2 + shift, to.y + BOX_HEIGHT / 2 + shift];
  const [x2, pointing] = [inner(to), to.x === MARGIN ? 1 : -1];
  return svg(`g.edge.${name}`,
    svg("path", { d: `M${inner(from)} ${y1}C${WIDTH / 2} ${y1} ${WIDTH / 2} ${y2} ${x2 + pointing * 6} ${y2}` }),
    svg("polygon", { points: `${x2},${y2} ${x2 + pointing * 8},${y2 - 4} ${x2 + pointing * 8},${y2 + 4}` }));
}

// Red is for what was done or read. A finding about a server or a hook only says what could happen.
function colourOf({ kind, sources, severity, outcome, decision }) {
  if (sources.length > 0) return "bad";
  if (tone(severity) !== "bad") return tone(outcome ?? decision ?? severity);
  return kind.endsWith("_registration") || kind === "session_start" ? "warn" : "bad";
}

function box(node, { x, y }, isSource, pick) {
  const kind = { tool_call: "call", tool_result: "result", user_prompt: "prompt" }[node.kind] ?? words(node.kind);
  const mark = node.outcome ?? node.decision;
  const caption = [kind, isSource && "the source", mark && words(mark), node.severity].filter(Boolean).join(" · ");
  const label = [...visible(toolName(node.label))];
  const colour = isSource ? "bad" : colourOf(node);
  const onkeydown = (event) => ["Enter", " "].includes(event.key) && (event.preventDefault(), pick(node));
  return svg(`g.node.${colour}`, { transform: `translate(${x} ${y})`, tabindex: 0, role: "button", onclick: () => pick(node), onkeydown },
    svg("title", `${caption}: ${node.label}`),
    svg("rect", { width: BOX_WIDTH, height: BOX_HEIGHT, rx: 7 }),
    svg("svg", { width: BOX_WIDTH - 6, height: BOX_HEIGHT },
      svg("text.caption", { x: 10, y: 16 }, caption),
      svg("text", { x: 10, y: 33 }, label.slice(0, MAX_LABEL).join(""), label.length > MAX_LABEL && "…")));
}

export function drawGraph(nodes, pick) {
  if (nodes.length === 0) return empty("There are no steps to draw.");
  const byId = new Map(nodes.map((node) => [node.id, node]));
  const flows = nodes.flatMap((node) => node.sources.filter((id) => byId.has(id)).map((id) => [byId.get(id), node]));
  const [sources, onPath] = [new Set(flows.map(([source]) => source)), new Set(flows.flat())];
  const { places, folds, height } = layOut(nodes, (node) => onPath.has(node) || isNotable(node));
  const drawn = nodes.filter((node) => places.has(node.id));
  const story = ([source, call]) =>
    `${toolName(call.label)} took a value or an order from the result of ${toolName(source.label)}` +
    (call.decision === "deny" ? ", and was blocked." : ".");
  return [
    [...new Set(flows.map(story))].slice(-3).map((text) => el("p.banner.bad", text)),
    el("div.card", svg("svg.graph", { viewBox: `0 0 ${WIDTH} ${height}`, role: "group", "aria-label": "The session's steps" },
      folds.map(({ steps, isQuiet, y }) =>
        svg("text.fold", { x: MARGIN + 10, y: y + 10 }, isQuiet ? `⋮  ${count(steps, "quiet step")}` : `⋮  ${count(steps, "step")}, not drawn`)),
      drawn.filter((node) => places.has(node.parent) && !node.sources.includes(node.parent))
        .map((node) => edge(places.get(node.parent), places.get(node.id), "")),
      flows.map(([source, call]) => edge(places.get(source.id), places.get(call.id), "poisoned")),
      drawn.map((node) => box(node, places.get(node.id), sources.has(node), pick)))),
    el("p.note", "A call and its result are one step. The timeline has every step, and what the agent said."),
  ];
}
