// The form that narrows a search. What it holds is kept in the address.

import { el } from "./dom.js";
import { setQuery } from "./places.js";

const TEXTS = [["person", "Person"], ["tool", "Tool"], ["value", "Exact value"]];
const TIMES = [["since", "From"], ["until", "Before"]];
const DECISIONS = [
  ["", "Any"], ["blocked", "Blocked"], ["asked", "Asked"], ["allowed", "Allowed, whatever came of it"], ["done", "Done"],
  ["failed", "Failed"], ["refunded", "Refunded"], ["unknown", "Outcome unknown"],
];

// The address holds a time in UTC, so that a link means the same anywhere. The field shows it in local time.
function localTime(text) {
  const date = new Date(text || NaN);
  return Number.isNaN(date.getTime()) ? "" : new Date(date - date.getTimezoneOffset() * 60_000).toISOString().slice(0, 16);
}

export const tenantLinks = (path, { tenant, tenants }) =>
  tenants.length > 1 && el("p.tenants", "Tenant: ", tenants.map((each) =>
    el("a", { href: `#/${path}/${encodeURIComponent(each)}`, "aria-current": each === tenant && "true" }, each)));

// `search` is called with the filter as the API takes it. `choice` is a further list: its name, label and options.
export function filterForm(query, { label, placeholder, choice }, search) {
  const field = (title, control) => el("label", el("span.note", title), control);
  const list = (name, title, options) =>
    field(title, el("select", { name, "aria-label": title }, options.map(([value, text]) => el("option", { value, selected: value === query.get(name) }, text))));
  const isNarrowed = ["person", "tool", "value", "decision", "since", "until"].some((name) => query.get(name));
  const form = el("form.filter", { role: "search" },
    el("div.search", el("input", { type: "search", name: "text", value: query.get("text"), placeholder, "aria-label": label }), el("button", "Search")),
    el("details", { open: isNarrowed || matchMedia("(min-width: 561px)").matches }, el("summary.note", "Filters"),
      el("div.fields",
        TEXTS.map(([name, title]) => field(title, el("input", { name, value: query.get(name), autocapitalize: "off", spellcheck: "false" }))),
        list("decision", "Decision", DECISIONS),
        TIMES.map(([name, title]) => field(title, el("input", { type: "datetime-local", name, value: localTime(query.get(name)) }))),
        choice && list(...choice))));
  const read = () => {
    const { since, until, ...fields } = Object.fromEntries([...new FormData(form)].map(([name, value]) => [name, value.trim()]));
    const [from, before] = [since, until].map((time) => (time ? new Date(time) : null));
    setQuery({ ...fields, since: from?.toISOString(), until: before?.toISOString() });
    const all = Object.entries({ ...fields, since_ms: from?.getTime(), until_ms: before?.getTime() });
    return Object.fromEntries(all.filter(([, value]) => value || value === 0));
  };
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    search(read());
  });
  form.addEventListener("change", ({ target }) => target.matches("select") && search(read()));
  return { form, read };
}
