// The requests that have been answered, and searching them.

import { api } from "./api.js";
import { chip, el, feed, fill, notify, requestLink, time, words } from "./dom.js";
import { setQuery } from "./places.js";

const row = ({ id, state, title, about, approver, grant, created }) =>
  el("li", el("a.row", { href: requestLink(id) }, chip(state),
    el("span.grow", title, about.length > 0 && el("span.line", about.map((text) => el("code", text)))),
    el("span.note", approver && `${words(grant)}, by ${approver} · `, time(created))));

export function answered(firstSearch) {
  const input = el("input", { type: "search", value: firstSearch, placeholder: "Payee, account, person", "aria-label": "Search the answered requests" });
  const results = el("div");
  let pages;
  const start = (search) => {
    // One answer covers only so many requests, so a rare text may take several.
    const fetch = async (before) => {
      let page = await api("answered", { search, before });
      while (page.items.length === 0 && page.next != null) page = await api("answered", { search, before: page.next });
      return page;
    };
    const [list, nothing] = [el("ul.rows"), search ? "No answered request holds that text." : "Nothing has been answered yet."];
    pages = feed(list, { fetch, draw: row, key: ({ id }) => id, nothing });
    fill(results, list, pages.footer);
  };
  const onsubmit = (event) => {
    event.preventDefault();
    setQuery({ search: input.value.trim() });
    start(input.value.trim());
    pages.refresh().catch((error) => notify(error.message, true));
  };
  start(firstSearch);
  const form = el("form.search", { role: "search", onsubmit }, input, el("button", "Search"));
  return { content: [el("h2", "Answered"), form, results], refresh: () => pages.refresh() };
}
