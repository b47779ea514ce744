// A request as a card, with the answers that this viewer can give.

import { api, sign, signInByPasskey } from "./api.js";
import { confirmed, loosenButton } from "./acts.js";
import { changes } from "./changes.js";
import { button, chip, count, el, notify, requestLink, time, values } from "./dom.js";

export const choice = ({ id, hash, grant }) => ({ id, hash, grant });
export const group = (name, heading, rows) => rows.length > 0 && el(`section.group.${name}`, el("h3", heading), values(rows));

const REJECTED = {
  call: "Rejected. It will not run.",
  value: "Rejected. The value is not trusted.",
  config: "Rejected. This version of the config is not signed.",
};
const TAKING_BACK = {
  call: "The call has not run. It will count as rejected.",
  value: "The value will no longer be trusted through any request. Calls that have run stay as they are.",
  config: "Every gateway that runs this version will refuse all calls, from its next one on, until an administrator signs a config again.",
};

export async function signAll(choices) {
  const { signed, faults } = await sign(choices);
  notify([`Signed ${count(signed, "request")}.`, ...faults].join(" "), faults.length > 0);
}

async function reject({ id, kind }) {
  const { others } = await api("requests/reject", { id });
  notify((REJECTED[kind] ?? "Rejected. The command will not go ahead.") + (others.length > 0 ? ` So is ${count(others.length, "other request")} for it.` : ""));
}

async function takeBack({ id, kind }) {
  const isConfig = kind === "config";
  const question = {
    title: isConfig ? "Take back the signature, and stop its gateways?" : "Take back this approval?",
    body: el("p", TAKING_BACK[kind]),
    label: isConfig ? "Stop the gateways" : "Take it back",
  };
  if (await confirmed(question, () => api("requests/reject", { id, stops_gateways: isConfig }))) {
    notify(isConfig ? "Taken back. Gateways that run this version refuse every call." : "Taken back.");
  }
}

function signing(view) {
  const secret = view.kind === "value" && view.value == null && el("input", { type: "password", autocomplete: "off" });
  const approve = (grant) => () => signAll([{ ...choice(view), grant, secret: secret ? secret.value : null }]);
  if (view.kind !== "value") return button("primary", "Approve", approve(view.grant));
  return [
    secret && el("label", "Type the secret that you expect ", secret),
    button("primary", "Trust for one call", approve("once")),
    button("", "Trust for good", approve("for_good")),
  ];
}

function actions({ view, obstacle }, { pulse, show, isSummary }) {
  const isNo = view.state === "rejected" || (view.state === "withdrawn" && view.kind === "call");
  if (isNo && view.kind in TAKING_BACK && pulse.config) {
    return loosenButton(pulse, "requests/lift", { id: view.id }, {
      title: "Lift this rejection?",
      effect: "That approves nothing: it is decided afresh when it comes again.",
      label: "Lift the rejection",
      done: "Lifted.",
    });
  }
  if (view.state === "approved" && view.kind in TAKING_BACK) {
    return button("danger", view.kind === "config" ? "Take back the signature" : "Take back", () => takeBack(view));
  }
  return view.state === "pending" && [
    isSummary ? el("a.button.primary", { href: requestLink(view.id) }, "Review")
      : !pulse.name ? button("", "Sign in with a passkey", () => signInByPasskey().then(show))
      : !obstacle && signing(view),
    button("danger", "Reject", () => reject(view)),
  ];
}

const term = ({ state, expires, kind }) =>
  state === "expired" ? [" · expired ", time(expires)]
    : ["pending", "approved"].includes(state) && (expires ? [" · expires ", time(expires)] : kind !== "config" && " · for good");

// `page` is what only the request's own page adds. A value is trusted only there, where its history is shown.
export function card(shown, { pulse, show, box, page }) {
  const { view, obstacle, names, differing } = shown;
  const [isOpen, isSummary] = [view.state === "pending", view.kind === "value" && !page];
  const verb = view.kind === "value" ? "trust" : "approve";
  return el("article.card.request", { "data-request": view.id },
    el("div.heading",
      isOpen && pulse.name && !obstacle && view.kind === "call" && box?.(view),
      el("h2", el("a", { href: requestLink(view.id) }, view.title)),
      chip(view.state)),
    el("p.note", view.principal && `For ${view.principal} (${view.tenant}) · `, view.tool && `${view.tool} · `,
      time(view.created), term(view), view.approver && ` · signed by ${view.approver}`),
    view.value != null && el("p.value", el("code", view.value)),
    view.route && el("p.note", `Goes to ${view.route}`),
    view.because.map((reason) => el("p", `Asked because of ${reason}`)),
    view.warnings.map((warning) => el("p.banner.warn", warning)),
    page,
    group("trusted", "On file when this was asked", [...names, ...differing.map((row) => ({ ...row, origin: "the call has another value" }))]),
    group("trusted", view.principal ? "From sources that you trust" : "Details", view.trusted),
    !isSummary && group("agent", "Written by the agent, from no trusted source", view.untrusted),
    view.facts.length > 0 && el("details", el("summary", "All the records behind the decision"), values(view.facts)),
    (isOpen || view.kind !== "config") && changes(view.changes),
    isOpen && obstacle && el("p.banner.plain", `You cannot sign this: ${obstacle}.`),
    isOpen && !pulse.name && el("p.note", "At a terminal: ", el("code", `intentplane approvals ${verb} ${view.id}`)),
    el("div.actions", actions(shown, { pulse, show, isSummary })));
}
