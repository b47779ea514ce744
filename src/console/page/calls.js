// How a call reads in a list of receipts or search results.

import { el, words } from "./dom.js";

const STATUSES = {
  blocked: ["bad", "It did not run"],
  asked: ["warn", "A person was asked. If it then ran, that has a receipt of its own"],
  ran_in_trial: ["warn", "It would have been stopped, and ran because the config is in trial mode"],
  allowed: ["good", "It was let through, and its result is not known here"],
  under_way: ["plain", "It was sent, and has not been answered yet"],
  done: ["good", "It ran"],
  failed: ["bad", "The server answered with an error. Any charge stays"],
  failed_and_refunded: ["plain", "The server answered with an error, and nothing is charged"],
  refunded: ["plain", "It had no effect, and nothing is charged"],
  unknown: ["warn", "Nobody knows whether it took effect. Any charge stays until it is settled"],
};

export const statusChip = (status) =>
  status && el(`span.chip.${STATUSES[status][0]}`, { title: STATUSES[status][1] }, status === "unknown" ? "outcome unknown" : words(status));

// The amount stands apart from the arguments, so that a narrow screen never cuts it off.
export const headline = (title, status, amount) =>
  el("span.headline", title && el("strong", title.slice(0, 80)), statusChip(status), amount && el("strong.amount", amount));

export const argumentLine = (pairs) =>
  pairs.length > 0 && el("span.arguments", pairs.map(([name, value]) => el("span", el("span.note", name, " "), el("bdi", value))));
