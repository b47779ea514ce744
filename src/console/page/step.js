// One call in full: why it was stopped, by which rule, and the result that its value came from.

import { api } from "./api.js";
import { entryRow } from "./activity.js";
import { chip, el, redrawer, requestLink, sessionLink, stepLink, time, toolName } from "./dom.js";

const OUTCOMES = {
  done: "It ran, and the server confirmed it.",
  error: "It was sent, and the server answered with an error.",
  not_sent: "It was never sent.",
  unknown: "It was sent, and no answer came. Nobody knows yet whether it took effect.",
  under_way: "It has been sent, and the answer is awaited.",
  handed_over: "The client ran it.",
  happened: "No answer came. A person has since found that it took effect.",
  did_not_happen: "No answer came. A person has since found that it had no effect.",
};

export const outcomeText = (outcome) => [
  OUTCOMES[outcome] ?? outcome,
  outcome === "unknown" && [" ", el("a", { href: "#/budgets" }, "Settle it")],
];

// A text's letters and digits in lower case, with where each stood. The gateway compares values in this form too.
function letters(text) {
  let [plain, spans] = ["", []];
  for (const { 0: letter, index } of text.matchAll(/[\p{L}\p{N}]\p{M}*/gu)) {
    const folded = letter.normalize("NFKC").toLowerCase();
    plain += folded;
    spans.push(...Array(folded.length).fill([index, index + letter.length]));
  }
  return { plain, spans };
}

// The text in pieces, with each occurrence of the values marked however it is spaced.
function marked(text, values) {
  const { plain, spans } = letters(text);
  const found = values.map((value) => letters(value).plain).filter(Boolean).flatMap((sought) =>
    [...plain.matchAll(new RegExp(sought.replace(/[^\p{L}\p{N}\p{M}]/gu, "."), "gu"))]
      .map(({ 0: match, index }) => [spans[index][0], spans[index + match.length - 1][1]]));
  const pieces = [];
  let at = 0;
  for (const [start, end] of found.sort(([a], [b]) => a - b)) {
    if (end <= at) continue;
    pieces.push(text.slice(at, Math.max(at, start)), el("mark", text.slice(Math.max(at, start), end)));
    at = end;
  }
  return [...pieces, text.slice(at)];
}

function source({ call, tool, time_ms: moment, text, values }, session) {
  const whole = el("blockquote.text", { tabindex: 0 }, marked(text ?? "", values));
  const first = whole.querySelector("mark");
  // It can be scrolled only once it is on the page.
  const observer = new ResizeObserver(() => {
    if (!whole.isConnected) return;
    whole.scrollTop = first.offsetTop - whole.clientHeight / 2;
    observer.disconnect();
  });
  if (first) observer.observe(whole);
  return el("section.group.agent",
    el("h3", tool ? `It first appeared in the result of ${toolName(tool)}, at ` : "It first appeared in this text, at ", time(moment)),
    text ? whole : el("p.note", "The text of that result is no longer kept."),
    text && !first && values.length > 0 && el("p.note", "It stands there in another form than ", el("code", values.join(", ")), "."),
    call && el("a", { href: stepLink(session, call) }, "See the call that read it"));
}

export function drawStep({ session, entries, sources, rules, rules_have_changed: haveChanged, reason, outcome, request, receipt }) {
  const bodies = (kind) => entries.filter(({ event }) => event.kind === kind).map(({ event }) => event.body);
  const [decision, findings] = [bodies("gateway_decision").at(-1), entries.filter(({ event }) => event.kind === "finding")];
  const isBlocked = bodies("intervention").some(({ action }) => action === "blocked_call");
  const verdict = isBlocked ? "deny" : decision?.stage === "approval" ? "unapproved" : decision?.decision;
  const tool = entries.map(({ event }) => event.body.tool_name).find(Boolean);
  const why = reason ?? decision?.reason;
  return [
    el("section.card.step",
      el("div.heading", el("h2", toolName(tool ?? "A call")), verdict && chip(verdict), outcome && chip(outcome)),
      why && el(`p.banner.${verdict === "deny" ? "bad" : "warn"}`, why),
      outcome && el("p", outcomeText(outcome)),
      findings.map(({ title, event: { body } }) => el("section.group.rule",
        el("div.heading", el("h3", title), chip(body.severity)),
        el("p", body.rationale),
        el("p.note", "The rule: ", el("code", [body.type, body.pattern].filter(Boolean).join(", "))))),
      sources.map((each) => source(each, session)),
      rules.map(({ name, text }) => el("section.group.rule", el("h3", `The rule: ${name}`), el("pre", text))),
      rules.length > 0 && haveChanged && el("p.banner.warn", "The contract or policy has changed since this call. These are the rules as they are now."),
      decision && verdict !== "allow" && receipt == null && el("p.note", "This console's config has no receipt of it, so it cannot show the rule."),
      el("p.note", receipt != null && `Receipt ${receipt}. `, request && el("a", { href: requestLink(request) }, "See its request"))),
    el("ol.rows", entries.map((entry) => entryRow(entry, { isOpen: entry.event.kind === "tool_call" }))),
  ];
}

export async function stepView(session, call) {
  const content = el("div.narrow");
  const draw = redrawer(content, (step) =>
    [el("a.back", { href: sessionLink(step.session) }, "The whole session"), el("h1", "One call"), drawStep(step)]);
  const refresh = async () => draw(await api("step", { session, call }));
  await refresh();
  return { content, refresh };
}
