// Budgets, receipts and changed tools.

import { api } from "./api.js";
import { button, chip, count, el, empty, feed, fill, notify, redrawer, time } from "./dom.js";

const tenantLinks = (path, { tenant, tenants }) =>
  tenants.length > 1 && el("p.tenants", "Tenant: ", tenants.map((each) =>
    el("a", { href: `#/${path}/${encodeURIComponent(each)}`, "aria-current": each === tenant && "true" }, each)));

function meter(title, note, { spent, limit, scale, currency }) {
  const digits = Math.min(20, Math.ceil(Math.log10(scale)));
  const amount = (units) => (units / scale).toLocaleString([], { minimumFractionDigits: digits, maximumFractionDigits: digits });
  const [unit, most] = [currency ? ` ${currency}` : "", limit != null && amount(limit)];
  const apiece = most ? `Up to ${most}${unit} for each` : "A total for each, which policies read";
  return el("section.card", el("h2", title),
    el("p.figure", spent == null ? el("span.note", apiece) : [amount(spent), unit, " ", el("span.note", most ? `of ${most}` : "with no limit")]),
    limit != null && spent != null && el("meter", { max: limit, value: spent, low: limit * 0.7, high: limit * 0.9, optimum: 0, "aria-label": title }),
    el("p.note", note));
}

function mandateMeters({ principal, budget, max_calls: most, usage, spent, scale, expires_ms: end }) {
  const note = () => [`The mandate of ${principal}`, usage.revoked ? ", revoked" : end ? [", until ", time(end)] : ", not issued yet"];
  return [
    ...spent.map(({ units, ...unit }) =>
      meter("Spent", [note(), !scale && !unit.currency && ". In the smallest unit, such as cents"], { spent: units, limit: budget, ...unit })),
    meter("Calls", note(), { spent: usage.calls, limit: most, scale: 1 }),
  ];
}

export async function budgets(_, tenant) {
  const content = el("div");
  const draw = redrawer(content, (data) => [
    el("h1", "Budgets"), tenantLinks("budgets", data),
    data.trial && el("p.banner.warn", "This config is in trial mode: no budget or rule is enforced."),
    data.unsettled.map((call) =>
      el("p.banner.warn", `Nobody knows the outcome of ${call.action} at `, time(call.time_ms), ". Find out, then run ",
        el("code", `intentplane settle ${call.id}`))),
    el("div.tiles", data.mandate && mandateMeters(data.mandate), data.meters.map((each) =>
      meter(each.name, `${each.principal ?? "The whole tenant"}, ${each.window}${each.spent == null ? ", by payee or record" : ""}`, each))),
    !data.mandate && data.meters.length === 0 && empty("No budget of this tenant has been charged lately."),
  ]);
  const refresh = async () => draw(await api("budgets", { tenant: tenant || null }));
  await refresh();
  return { content, refresh };
}

const receiptRow = ({ seq, time_ms: moment, what, action, approver, detail, whole }) =>
  el("li.entry", el("details",
    el("summary", time(moment), el("span.label", `#${seq}`),
      el("span.grow", action && el("strong", action.slice(0, 80)), chip(what), approver && el("span.note", `approved by ${approver}`),
        detail && el("span.line", detail))),
    el("pre", whole)));

// The server verifies a stretch at a time, so that a long chain holds nothing up.
function chainStatus(tenant) {
  const [text, banner] = [el("span.grow"), el("div.banner.heading")];
  let isRunning = false;
  const verify = async (afresh) => {
    if (isRunning) return;
    isRunning = true;
    try {
      for (let done = false; !done; afresh = false) {
        const status = await api("chain", { tenant, afresh });
        done = status.done || !banner.isConnected;
        banner.className = `banner heading ${status.fault ? "bad" : status.done ? "good" : "plain"}`;
        if (status.fault) fill(text, `The chain is broken: ${status.fault}.`);
        else if (status.done) fill(text, `The chain is sound: ${count(status.verified, "receipt")} verified since `, time(status.started_ms), ".");
        else fill(text, `Verifying: ${count(status.verified, "receipt")} so far…`);
      }
    } finally {
      isRunning = false;
    }
  };
  fill(banner, text, button("quiet", "Verify again", () => verify(true)));
  return { banner, verify: () => void verify(false).catch((error) => notify(error.message, true)) };
}

export async function receipts(_, asked) {
  const first = await api("receipts", { tenant: asked || null });
  const [{ tenant }, results] = [first, el("div")];
  const chain = chainStatus(tenant);
  const input = el("input", { type: "search", placeholder: "Account, tool, person, hash", "aria-label": "Search the receipts" });
  let [latest, pages] = [];
  const start = async (search) => {
    const [list, turn] = [el("ol.rows"), (latest = { search })];
    const fetch = async (before) => {
      let page = await api("receipts", { tenant, search, before });
      while (page.items.length === 0 && page.next != null && turn === latest && results.isConnected) {
        page = await api("receipts", { tenant, search, before: page.next });
      }
      return page;
    };
    fill(results, empty("Searching…"));
    const page = await fetch();
    if (turn !== latest) return;
    pages = feed(list, { fetch, draw: receiptRow, key: ({ seq }) => seq, nothing: search ? "No receipt holds that text." : "No receipts yet." });
    pages.refresh(page);
    fill(results, list, pages.footer);
  };
  const onsubmit = (event) => {
    event.preventDefault();
    start(input.value.trim()).catch((error) => notify(error.message, true));
  };
  const refresh = async () => {
    const [turn, page] = [latest, !latest.search && (await api("receipts", { tenant }))];
    if (page && turn === latest) pages.refresh(page);
    chain.verify();
  };
  await start("");
  chain.verify();
  const search = el("form.search", { role: "search", onsubmit }, input, el("button", "Search"));
  return { content: [el("h1", "Receipts"), tenantLinks("receipts", first), chain.banner, search, results], refresh };
}
