// Budgets, and the calls of unknown outcome that are charged to them.

import { loosenButton } from "./acts.js";
import { api } from "./api.js";
import { copyable } from "./copy.js";
import { button, count, el, empty, redrawer, time, values } from "./dom.js";
import { tenantLinks } from "./filter.js";
import { setQuery } from "./places.js";

const STATES = {
  in_force: ["good", "in force"],
  ended: ["plain", "ended"],
  revoked: ["bad", "revoked"],
  not_issued: ["plain", "not issued yet"],
};
const OUTCOMES = [
  { happened: true, label: "Mark as done", title: "Did this call take effect?", effect: "It stays charged.", done: "Settled: it stays charged." },
  { happened: false, label: "Mark as not done", title: "Did this call have no effect?", effect: "It is refunded, and the agent may make it again.", done: "Settled: it is refunded." },
];

function toSettle([first, ...others]) {
  const go = () => document.getElementById(`call-${first}`).focus();
  return button("quiet", `Settle ${count(others.length + 1, "call")}`, go);
}

const figures = (title, { spent, limit, left, share, due, unsettled, calls_to_settle: calls }) => [
  el("p.figure", spent, " ", el("span.note.below", limit ? `spent of ${limit}` : "spent")),
  share != null && el("meter", { value: share, low: 0.7, high: 0.9, optimum: 0, "aria-label": title }),
  left && el("p", el("strong.amount", left), " left", due && el("span.note", `, after ${due} that standing orders will pay`)),
  unsettled && el("p.banner.warn.to-settle", el("strong.amount", unsettled), " of what is spent is unsettled. ", toSettle(calls)),
];

function mandateTile({ principal, state, expires_ms: end, totals, calls, max_calls: most }) {
  const [title, [tone, word]] = [`Mandate of ${principal}`, STATES[state]];
  return el("section.card", { "aria-label": title },
    el("div.heading", el("h2", title), el(`span.chip.${tone}`, word)),
    totals.map((total) => [figures(title, total.figures), total.is_unscaled && el("p.note", "In the smallest unit, such as cents.")]),
    el("p.note", most == null ? count(calls, "call") : `${calls.toLocaleString()} of ${count(most, "call")}`,
      state === "in_force" && [" · until ", time(end)],
      state === "ended" && [" · ended at ", time(end)]));
}

function meterTile({ name: budget, principal, is_role: isRole, window: span, has_limit_on_record: isOnRecord, figures: total }, hasSeveralPeople) {
  const name = hasSeveralPeople && principal && !isRole ? `${budget}, for ${principal}` : budget;
  const apiece = total.limit ? `Up to ${total.limit} for each.` : isOnRecord ? "Each record has its own limit." : "The policy sets the limits.";
  return el("section.card", { "aria-label": name }, el("h2", name),
    total.spent == null ? el("p", "A separate total for each payee or record. ", apiece) : figures(name, total),
    el("p.note", `${principal ?? "The whole tenant"}, ${span}`));
}

// Whether a mandate has no limit of its own, and one of the person's roles shows the same total.
const repeatsRole = ({ state, totals, max_calls: most }, meters) =>
  state === "in_force" && most == null && meters.some((meter) => meter.is_role) &&
  totals.every(({ figures: total }) => !total.limit &&
    meters.some(({ is_role: isRole, figures: same }) => isRole && same.spent === total.spent && same.unsettled === total.unsettled));

// Each person's tiles stand together. The tenant's own come first, unless there is only one person.
function tiles({ mandates, meters }) {
  const people = [...new Set([...mandates, ...meters].map((each) => each.principal).filter(Boolean))];
  const shared = meters.filter((meter) => !meter.principal).map((meter) => meterTile(meter, false));
  const personal = people.map((person) => {
    const [held, own] = [mandates, meters].map((all) => all.filter((each) => each.principal === person));
    return [held.filter((mandate) => !repeatsRole(mandate, own)).map(mandateTile), own.map((meter) => meterTile(meter, people.length > 1))];
  });
  return people.length > 1 ? [shared, personal] : [personal, shared];
}

function callCard(call, pulse, tenant) {
  const buttons = OUTCOMES.map(({ happened, ...texts }) => loosenButton(pulse, "budgets/settle", { call: call.id, happened }, texts));
  return el("section.card.unsettled", { id: `call-${call.id}`, tabindex: -1 },
    el("div.heading", el("h2", call.action), el("span.chip.warn", "outcome unknown"), call.amount && el("strong.amount", call.amount)),
    el("p.note", "Sent at ", time(call.time_ms), call.principal && ` for ${call.principal}`, " · ",
      el("a", { href: `#/receipts/${encodeURIComponent(tenant)}?text=%23${call.receipt}` }, `receipt ${call.receipt}`)),
    values(call.arguments.map(([name, value]) => ({ name, value }))),
    el("p", "No answer came. Look in the server's own records, then say what happened."),
    pulse.cannot_loosen ? el("p.note", pulse.cannot_loosen) : el("div.actions", buttons),
    el("details", el("summary.note", `Settle ${call.id} at a terminal`), call.commands.map((command) => copyable(command))));
}

export async function budgets(pulse, tenant, _show, query) {
  const input = el("input", { type: "search", value: query.get("person"), placeholder: "Person", "aria-label": "Show one person's budgets" });
  const [heading, content] = [el("div"), el("div")];
  let person = input.value;
  const onsubmit = (event) => {
    event.preventDefault();
    setQuery({ person: (person = input.value.trim()) });
    dispatchEvent(new Event("acted"));
  };
  const form = el("form.search", { role: "search", onsubmit }, input, el("button", "Search"));
  const drawHeading = redrawer(heading, (tenants) => [el("h1", "Budgets"), tenantLinks("budgets", tenants)]);
  const draw = redrawer(content, (data) => [
    data.has_lost_receipts && el("p.banner.bad", "Receipts have been lost from the store, so more may have been spent than is shown here."),
    data.trial && el("p.banner.warn", "This config is in trial mode: no budget or rule is enforced."),
    data.next_mandate_of && el("p.note", `The next call starts a new mandate for ${data.next_mandate_of}, with its whole budget.`),
    data.unsettled.length > 0 && el("h2", "To settle"),
    data.unsettled.map((call) => callCard(call, pulse, data.tenant)),
    data.more_unsettled > 0 && el("p.note", `${data.more_unsettled.toLocaleString()} more will show once these are settled.`),
    el("div.tiles", tiles(data)),
    data.mandates.length + data.meters.length === 0 && empty(person ? "Nothing has been charged to this person." : "Nothing has been charged to this tenant."),
    data.more_people > 0 && el("p.note", `${data.more_people.toLocaleString()} more people have budgets. Search for one by name.`),
  ]);
  const refresh = async () => {
    const data = await api("budgets", { tenant: tenant || null, person });
    form.hidden = !person && !input.value && data.more_people === 0 && new Set(data.mandates.map((each) => each.principal)).size < 2;
    drawHeading({ tenant: data.tenant, tenants: data.tenants });
    draw(data);
  };
  await refresh();
  return { content: [heading, form, content], refresh };
}
