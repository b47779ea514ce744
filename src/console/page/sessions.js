// The list of sessions, and the page of one.

import { api } from "./api.js";
import { entryRow, timeline } from "./activity.js";
import { loosenButton } from "./acts.js";
import { chip, count, el, feed, notify, redrawer, sessionLink, stepLink, time, tone, toolName, words } from "./dom.js";
import { drawDrift } from "./drift.js";
import { drawGraph } from "./graph.js";
import { drawStep, stepView } from "./step.js";

const FIDELITY = {
  full_fidelity: "Both the model's traffic and the client's files were seen",
  degraded_dynamic_only: "What the agent did was seen, but not the client's files",
  degraded_static_only: "Only the client's files were seen",
  failed: "Some of its events were lost",
};

const marks = ({ state, blocks, gravest_act: severity }) => [
  state !== "active" && chip(state),
  blocks && el("span.chip.bad", `${blocks.count}${blocks.has_more ? "+" : ""} blocked`),
  severity && chip(severity, "The gravest finding about what it did"),
];
const totals = (session) => `${count(session.event_count, "event")}, ${count(session.findings_count, "finding")}`;
const lastBlock = ({ tool, reason }) => `Blocked ${toolName(tool ?? "a call")}${reason ? `: ${reason}` : ""}`;

const resumeButton = (pulse, { session_id: session, state, blocks_in_all: blocks }) =>
  loosenButton(pulse, "sessions/resume", { session }, {
    title: "Resume this session?",
    effect: `The monitor ${state} it after ${count(blocks, "block")}. The agent can act again, and what was blocked stays blocked.`,
    label: "Resume",
    done: "Resumed.",
  });

function heading(pulse, session) {
  const { session_id: id, blocks, fidelity_status: fidelity } = session;
  return [
    el("div.heading", el("h1", `Session ${id}`), marks(session),
      el(`span.chip.${tone(fidelity)}`, `fidelity: ${words(fidelity.replace(/^degraded_|_fidelity$/, ""))}`)),
    session.person && el("p", "For ", el("strong", session.person)),
    session.prompt && el("p", "Asked: ", el("strong", session.prompt)),
    el("p.note", [session.cwd, session.model, totals(session), FIDELITY[fidelity]].filter(Boolean).join(" · ")),
    session.state !== "active" && el("div.banner.warn.heading",
      el("span.grow", `This session is ${session.state}: the monitor lets none of its calls through.`), resumeButton(pulse, session)),
    blocks && el("p", el("a", { href: stepLink(id, blocks.call) }, `See why ${toolName(blocks.tool ?? "a call")} was blocked`)),
  ];
}

// A place for the step that the person has picked in a picture.
function picker(session) {
  const node = el("div.picked");
  const draw = redrawer(node, ({ step, entry }) => (step ? drawStep(step) : el("ol.rows", entryRow(entry, { isOpen: true }))));
  let picked;
  const refresh = async () => {
    const asked = picked;
    if (!asked) return;
    const shown = asked.call && asked.kind !== "tool_result"
      ? { step: await api("step", { session, call: asked.call }) }
      : { entry: { ...(await api("event", { seq: asked.seq })), outcome: asked.outcome } };
    if (asked === picked) draw(shown);
  };
  const pick = (step) => {
    picked = step;
    refresh().then(() => node.scrollIntoView({ block: "nearest" }), (error) => notify(error.message, true));
  };
  return { node, pick, refresh };
}

async function sessionView(pulse, id) {
  const [events, top, picture, chart] = [timeline(id), el("div"), el("div"), el("div")];
  const [ofGraph, ofChart] = [picker(id), picker(id)];
  const drawTop = redrawer(top, (session) => heading(pulse, session));
  const drawPicture = redrawer(picture, (nodes) => drawGraph(nodes, ofGraph.pick));
  const drawChart = redrawer(chart, (scores) => drawDrift(scores, (call) => ofChart.pick({ call })));
  const refresh = async () => {
    const [page, graph, scores] = await Promise.all([events.fetch(), api("graph", { session: id }), api("drift", { session: id })]);
    if (!page.session) throw new Error("There is no such session. A gateway's calls move to the client's session once that is known.");
    drawTop(page.session);
    drawPicture(graph.nodes);
    drawChart(scores);
    await Promise.all([events.refresh(page), ofGraph.refresh(), ofChart.refresh()]);
  };
  await refresh();
  const columns = el("div.columns",
    el("section", chart, ofChart.node, el("h2", "How it came about"), picture, ofGraph.node),
    el("section", el("h2", "Timeline ", el("span.live", "live")), events.content));
  return { content: [top, columns], refresh };
}

function row(session) {
  const { session_id: id, person, prompt, blocks, finding_titles: findings } = session;
  const isGrave = blocks || session.state !== "active" || tone(session.gravest_act) === "bad";
  return el(`li.session.${isGrave ? "bad" : ""}`, el("a.row", { href: sessionLink(id) },
    el("span.grow", el("strong.line", prompt ?? person ?? id),
      blocks && el("span.line.cause", lastBlock(blocks)),
      findings.length > 0 && el("span.line.cause", findings.join(" · ")),
      el("span.line", [prompt && person, (prompt ?? person) && id, session.cwd, totals(session), session.fidelity_status === "failed" && FIDELITY.failed, ...session.risk_titles].filter(Boolean).join(" · "))),
    marks(session), time(session.last_ms)));
}

export async function sessions(pulse, id, _, query) {
  if (id) return query.has("call") ? stepView(id, query.get("call")) : sessionView(pulse, id);
  const list = el("ul.rows");
  const fetch = (before) => api("sessions", { before });
  const nothing = "No session has been seen yet. They appear once a gateway or the monitor runs.";
  const pages = feed(list, { fetch, draw: row, nothing, key: (session) => session.session_id });
  await pages.refresh();
  return { content: [el("h1", "Sessions"), list, pages.footer], refresh: () => pages.refresh() };
}
