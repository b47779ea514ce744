// The page of one request: its card, and what has become of it.

import { api } from "./api.js";
import { card, group } from "./card.js";
import { el, redrawer, sessionLink, time } from "./dom.js";
import { outcomeText } from "./step.js";

// The history takes a search of the receipts, so it is read again only this often unless something is going on.
const HISTORY_MS = 30_000;

function background({ first_seen: seen, resembles, not_compared: fault }, pulse) {
  return [
    seen
      ? el("section.group.agent",
          el("h3", `The agent first saw it in ${seen.place}, at `, time(seen.time)),
          el("blockquote", seen.excerpt),
          pulse.sees_all && el("a", { href: sessionLink(seen.session_id) }, "See the session"))
      : el("p.note", "The event log does not show where the agent got it."),
    resembles.map(({ value, why, fields }) => group("trusted", `On file, and ${why}`, [{ name: "value", value }, ...fields])),
    fault && el("p.note", `Not compared with the records on file: ${fault}.`),
  ];
}

function sentence({ what, by, action, arguments: given, outcome }, hasCard) {
  const who = by ? ` by ${by}` : "";
  switch (what) {
    case "asked": return [`The agent asked for ${action}.`, !hasCard && given && [" ", el("code", given)]];
    case "approved": return `Signed${who}.`;
    case "rejected": return `Rejected${who}.`;
    case "withdrawn": return `Taken back${who}.`;
    case "lifted": return "The rejection was lifted.";
    case "carried_out": return `The command \`${action}\` went ahead.`;
    default: return el("strong", `${action} was let through. `, outcome && outcomeText(outcome));
  }
}

// What the steps leave unsaid about a request that is over.
function conclusion(history, view) {
  const has = (...kinds) => history.some(({ what }) => kinds.includes(what));
  if (has("ran", "carried_out", "rejected", "withdrawn") || (view && !["expired", "used"].includes(view.state))) return null;
  if (view?.kind === "config" || history.some(({ action }) => action === "config")) return "It is no longer in force.";
  return has("approved") || view?.approver
    ? "The approval has ended. No receipt shows that anything ran under it."
    : "No approver answered it, and it has ended. No receipt shows that anything ran under it.";
}

export async function requestView(pulse, id, show) {
  const [top, past] = [el("div"), el("div")];
  const drawCard = redrawer(top, ({ card: shown, background: known, files }) => {
    if (!shown) return el("p.banner.plain", "This request is over, and only its receipts are kept.");
    const texts = Object.entries(files ?? {}).map(([name, text]) =>
      el("details", { open: shown.view.state !== "pending" }, el("summary", `All of ${name}`), el("pre.file", text),
        text.includes("\n[whole text ") && el("p.note", "What looks like a credential is left out. The last line is a keyed hash of the whole file.")));
    return card(shown, { pulse, show, page: [shown.view.value != null && background(known, pulse), texts] });
  });
  const drawPast = redrawer(past, ({ history, view }) => {
    const end = conclusion(history, view);
    return (history.length > 0 || end) && el("section.card", el("h2", "What became of it"),
      el("ol.history", history.map((step) =>
        el("li", sentence(step, Boolean(view)), " ", el("span.note", time(step.time_ms), `, receipt ${step.receipt}`)))),
      end && el("p", el("strong", end)));
  });
  let [whole, readAt] = [null, 0];
  const isCurrent = async () =>
    whole && Date.now() - readAt < HISTORY_MS
    && !whole.history.some(({ outcome }) => ["unknown", "under_way"].includes(outcome))
    && JSON.stringify((await api("request", { id, brief: true })).card) === JSON.stringify(whole.card);
  const refresh = async () => {
    if (await isCurrent()) return;
    [whole, readAt] = [await api("request", { id }), Date.now()];
    drawCard({ card: whole.card, background: whole.background, files: whole.files });
    drawPast({ history: whole.history, view: whole.card?.view });
  };
  await refresh();
  // The order is fixed at the first sight, so that no button moves under the pointer.
  const parts = whole.card?.view.state === "pending" ? [top, past] : [past, top];
  return { content: el("div.narrow", el("h1", `Request ${id}`), parts), refresh };
}
