// Receipts: the chain's verdict, the search and its totals.

import { api } from "./api.js";
import { argumentLine, headline } from "./calls.js";
import { chainVerdict } from "./chain.js";
import { count, el, time, words } from "./dom.js";
import { exportBar } from "./export.js";
import { filterForm, tenantLinks } from "./filter.js";
import { results } from "./results.js";

function row(receipt) {
  const { seq, kind, status, outcome_of: decision, action, principal, approver, fault, reason, request } = receipt;
  const about = [
    decision != null ? `outcome of #${decision}` : kind !== "decision" && kind && words(kind),
    principal && `for ${principal}`,
    approver && `approved by ${approver}`,
    receipt.lacks_values && "its values are no longer stored",
  ];
  return el(`li.entry.${fault ? "bad" : ""}`, el("details",
    el("summary", time(receipt.time_ms), el("span.label", `#${seq}`),
      el("span.grow",
        fault && el("strong.fault", `This receipt ${fault}.`),
        headline(action, status, receipt.amount),
        argumentLine(receipt.arguments),
        reason && el("span.reason", reason),
        el("span.line", about.filter(Boolean).join(" · ")))),
    request && el("p", el("a", { href: `#/requests/${encodeURIComponent(request)}` }, "See the request")),
    el("pre", receipt.whole)));
}

const summary = ({ found, totals }) =>
  found > 0 && el("section.card.totals", { "aria-label": "Totals" }, el("p", `${count(found, "receipt")} found.`),
    totals.map(({ charged, failed, unknown, refunded }) => {
      const parts = [unknown && `${unknown} of it with no known outcome`, failed && `${failed} of it for calls that failed`, refunded && `${refunded} more was refunded`];
      return el("p", el("strong.amount", charged), " charged ", el("span.note.below", parts.filter(Boolean).join(" · ")));
    }));

export async function receipts(_, asked, _show, query) {
  const tenants = await api("tenants", { tenant: asked || null });
  const [{ tenant }, found] = [tenants, results("Receipts, the latest first")];
  let [filter, broken] = [{}, {}];
  // A gap or lost values show only in the whole chain, so the verdict marks that row.
  const chain = chainVerdict(tenant, ({ fault, fault_at: seq }) => (broken = { seq, fault: fault?.replace(`receipt ${seq} `, "") }));
  const exports = exportBar(() => ({ tenant, ...filter }));
  const search = (wanted) => {
    const step = async (cursor, onlyCount) => {
      const page = await api("receipts", { tenant, ...wanted, cursor, only_count: onlyCount });
      page.items.filter((item) => item.fault).slice(-1).forEach((item) => chain.contradict(item.seq, item.fault));
      page.items.filter((item) => item.seq === broken.seq).forEach((item) => (item.fault ??= broken.fault));
      return page;
    };
    const isNarrowed = Object.keys((filter = wanted)).length > 0;
    exports.clear();
    found.start({ step, draw: row, key: ({ seq }) => seq, summary: isNarrowed ? summary : null, nothing: isNarrowed ? "No receipt fits this search." : "No receipts yet." });
  };
  const { form, read } = filterForm(query, { label: "Search the receipts", placeholder: "Account, amount, “blocked”, hash, #12" }, search);
  search(read());
  setTimeout(chain.refresh);
  const refresh = () => {
    chain.refresh();
    found.refresh();
  };
  return { content: [el("h1", "Receipts"), tenantLinks("receipts", tenants), chain.banner, form, exports.content, found.content], refresh };
}
