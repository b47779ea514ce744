// What asks or refuses most often, and the change that would stop it.

import { api } from "./api.js";
import { copyable } from "./copy.js";
import { count, el, empty, redrawer, time, words } from "./dom.js";
import { tenantLinks } from "./filter.js";

// Counting reads many receipts, so it rests for this many times as long as it took.
const REST_FACTOR = 10;
const PERIODS = [[1, "A day"], [7, "A week"], [30, "30 days"], [365, "A year"]];

function suggestion({ kind, calls, receipt, lines, has_any_values: isWide, advice, command, because }, data) {
  const link = el("a", { href: `#/receipts/${encodeURIComponent(data.tenant)}?text=%23${receipt}` }, count(calls, "call"));
  const say = (...text) => el("p", link, ": ", text);
  switch (kind) {
    case "config":
      return [
        say(isWide ? "the values differ, and each was approved. To stop asking whatever they are" : "to stop asking with exactly these values",
          ", add this to the end of ", el("code", data.config), data.sign ? ", and have the config signed." : "."),
        copyable(lines.trimEnd(), (text) => `\n${text}\n`),
      ];
    case "command": return [say(advice), command && copyable(command)];
    case "made": return say("the config has an exception for these by now.");
    default: return el("p.banner.warn", link, ": no change is suggested. ", because);
  }
}

const stillWaiting = ({ lift }) => lift.length > 0 && [
  el("p", `Even with that change, ${count(lift.length, "waiting request")} would hold the same call back. Answer each under Approvals, or lift it:`),
  copyable(lift.join("\n")),
];

const causeCard = ({ tool, rules, asked, refused, time_ms: moment, reason, suggestions }, data) =>
  el("li.card",
    el("div.heading", el("h2.grow", tool.slice(0, 80)),
      asked > 0 && el("span.chip.warn", `asked ${count(asked, "time")}`), refused > 0 && el("span.chip.bad", `blocked ${count(refused, "time")}`)),
    el("p.note", rules.map(words).join(", "), " · last at ", time(moment)),
    reason && el("blockquote", reason),
    suggestions.map((each) => [suggestion(each, data), stillWaiting(each)]));

export async function interruptions(_pulse, tenant, _show, query) {
  const content = el("div.narrow");
  const days = PERIODS.find(([length]) => String(length) === query.get("days"))?.[0];
  const draw = redrawer(content, ({ ranking: { causes, interruptions: total, stopped_at_ms: stop }, ...data }) => [
    el("h1", "Interruptions"), tenantLinks("interruptions", data),
    el("p.tenants", "Period: ", PERIODS.map(([length, label]) =>
      el("a", { href: `#/interruptions/${encodeURIComponent(data.tenant)}?days=${length}`, "aria-current": length === data.days && "true" }, label))),
    stop != null && el("p.banner.plain", "There are too many receipts to count them all. This goes back to ", time(stop), "."),
    total === 0 ? empty("Nothing was asked about or refused in this period.") : el("p.note", `${count(total, "interruption")}, the most frequent first.`),
    el("ol.causes", causes.map((cause) => causeCard(cause, data))),
  ]);
  let dueAt = 0;
  const refresh = async () => {
    const began = Date.now();
    if (began < dueAt) return;
    draw(await api("interruptions", { tenant: tenant || null, days }));
    dueAt = Date.now() + REST_FACTOR * (Date.now() - began);
  };
  await refresh();
  return { content, refresh };
}
