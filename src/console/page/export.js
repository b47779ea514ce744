// Saving the receipts that a search found.

import { api } from "./api.js";
import { button, count, el, fill } from "./dom.js";

const WAIT_MS = 10 * 60_000;
const KEPT_MS = 60_000;

function save(name, text) {
  const href = URL.createObjectURL(new Blob([text], { type: "application/octet-stream" }));
  el("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), KEPT_MS);
}

// `search` gives the tenant and the filter of the list that is shown.
export function exportBar(search) {
  const note = el("div", { role: "status" });
  const csv = async () => {
    const { text, receipts } = await api("receipts/export", { ...search(), format: "csv" }, WAIT_MS);
    save("receipts.csv", text);
    fill(note, el("p.note", `Saved ${count(receipts, "receipt")} as CSV.`));
  };
  const bundle = async () => {
    const { text, receipts, key } = await api("receipts/export", { ...search(), format: "bundle" }, WAIT_MS);
    const name = receipts == null ? "bundle.jsonl" : "selection.jsonl";
    save(name, text);
    fill(note, el("p.note",
      receipts == null
        ? "Saved the whole chain. "
        : `Saved a selection of ${count(receipts, "receipt")}, their outcomes included. It proves that each is genuine, not that there are no others. `,
      "To check it offline: ", el("code", `intentplane receipts verify --bundle ${name} --key ${key}`)));
  };
  return { content: [el("div.exports", button("quiet", "Export CSV", csv), button("quiet", "Export bundle", bundle)), note], clear: () => fill(note) };
}
