// Searching calls and sessions. Unlike the receipts, these include passthrough calls, prompts and results.

import { api } from "./api.js";
import { argumentLine, headline } from "./calls.js";
import { el, sessionLink, time, words } from "./dom.js";
import { filterForm } from "./filter.js";
import { results } from "./results.js";

const SHOW = ["show", "Show", [["", "Each call"], ["sessions", "Each session"]]];

function row(found, { seesSessions, isSession }) {
  const { session, call, kind, tool, status, amount, principal, tenant, reason, excerpt, receipt } = found;
  const inSession = sessionLink(session) + (call ? `?call=${encodeURIComponent(call)}` : "");
  const ofReceipt = receipt != null && `#/receipts/${encodeURIComponent(tenant ?? "")}?text=%23${receipt}`;
  const href = seesSessions ? inSession : ofReceipt;
  return el("li", el(href ? "a.row.found" : "div.row.found", { href }, time(found.time_ms),
    el("span.grow",
      isSession && el("strong", `Session ${session}`),
      headline(tool ?? words(kind), status, amount),
      argumentLine(found.arguments),
      reason && el("span.reason", reason),
      excerpt && el("span.excerpt", excerpt),
      el("span.line", [principal && `for ${principal} (${tenant})`, !isSession && session].filter(Boolean).join(" · ")))));
}

export async function search(pulse, _rest, _show, query) {
  const [found, toReceipts] = [results("What was found, the latest first"), el("a", "Total or export its receipts")];
  const start = ({ show, ...filter }) => {
    const isSession = show === "sessions";
    toReceipts.href = `#/receipts?${location.hash.split(/\?(.*)/s)[1] ?? ""}`;
    found.start({
      step: (cursor) => api("search", { ...filter, cursor, sessions: isSession }),
      draw: (item) => row(item, { seesSessions: pulse.sees_all, isSession }),
      key: (item) => (isSession ? item.session : `${item.session} ${item.call ?? item.seq}`),
      nothing: Object.keys(filter).length > 0 ? "Nothing fits this search." : "No call has been seen yet.",
    });
  };
  const placeholder = pulse.sees_all ? "Words in a call, a result or a prompt" : "Words in a call";
  const { form, read } = filterForm(query, { label: "Search calls and sessions", placeholder, choice: SHOW }, start);
  start(read());
  return { content: [el("h1", "Search"), form, el("p.exports", toReceipts), found.content], refresh: found.refresh };
}
