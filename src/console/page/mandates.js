// Who may call: revoking a person, a token or everyone, and letting them back.

import { api } from "./api.js";
import { confirmed, loosenButton } from "./acts.js";
import { button, chip, el, empty, notify, redrawer, time } from "./dom.js";
import { setQuery } from "./places.js";

function revokeButton(label, whom, title, effect) {
  const revoke = () => api("mandates/revoke", { whom });
  return button("danger", label, async () => (await confirmed({ title, body: el("p", effect), label }, revoke)) && notify("Revoked."));
}

const revokePerson = (name, note = "") =>
  revokeButton("Revoke the person", { person: name }, `Revoke ${name}?`,
    `${note}None of their calls will run, with any token, until an administrator lets them back.`);

function everyone(pulse, { is_stopped: isStopped, is_own_revoked: isOwnRevoked }) {
  const renew = loosenButton(pulse, "mandates/renew", {}, {
    title: "Renew the mandate?",
    effect: "Calls run again, and the config's own mandate starts afresh with its whole budget. People and tokens that were revoked one by one stay revoked.",
    label: "Renew",
    done: "Renewed.",
  });
  if (isStopped || isOwnRevoked) {
    const text = isStopped ? "Everything is revoked: no call runs, with a token or without." : "The config's own mandate is revoked: no call without a token runs.";
    return el("div.banner.bad.heading", el("span.grow", text), renew);
  }
  return pulse.sees_all && el("section.card.heading", el("span.grow", "To stop every call under this config at once:"),
    revokeButton("Revoke everything", "all", "Revoke every mandate?", "No call will run, for anyone, with a token or without, until an administrator renews the mandate."));
}

const token = (name, { id, expires_ms: end, is_revoked: isRevoked }) =>
  el("div.heading.change", el("span.grow", "Token ", el("code", id), el("span.note", " until ", time(end))),
    isRevoked ? chip("revoked") : revokeButton("Revoke the token", { token: id }, `Revoke this token of ${name}?`,
      "That cannot be undone. Their other tokens go on working."));

const person = (pulse, { name, tenants, is_revoked: isRevoked, tokens }) =>
  el("section.card",
    el("div.heading", el("h2", name), isRevoked && chip("revoked"), el("span.note.grow", tenants.join(", ")),
      isRevoked
        ? loosenButton(pulse, "mandates/renew", { person: name }, {
            title: `Let ${name} back?`,
            effect: "Their calls run again, also with earlier tokens that have not expired. What they have spent still counts.",
            label: "Let back",
            done: "They may call again.",
          })
        : revokePerson(name)),
    tokens.map((each) => token(name, each)));

export async function mandates(pulse, _, __, query) {
  let search = query.get("search") ?? "";
  const [top, list] = [el("div"), el("div")];
  const drawTop = redrawer(top, (state) => everyone(pulse, state));
  const drawList = redrawer(list, ({ people, count, is_named: isNamed, asked }) => [
    people.map((each) => person(pulse, each)),
    count > people.length && el("p.note", `${count - people.length} more: search by name.`),
    people.length === 0 && empty(asked ? "Nobody with such a name has called lately." : "Nobody in your tenants has called lately."),
    asked && !isNamed && el("section.card.heading", el("span.grow", "Exactly ", el("code", asked), ", who is not listed:"),
      revokePerson(asked, "No recent call is under that name, so check its spelling. ")),
  ]);
  const refresh = async () => {
    const asked = search;
    const { is_stopped, is_own_revoked, ...found } = await api("mandates", { search: asked });
    drawTop({ is_stopped, is_own_revoked });
    if (asked === search) drawList({ ...found, asked });
  };
  const input = el("input", { type: "search", value: search, placeholder: "A person's name", "aria-label": "Search the people" });
  const onsubmit = (event) => {
    event.preventDefault();
    search = input.value.trim();
    setQuery({ search });
    refresh().catch((error) => notify(error.message, true));
  };
  await refresh();
  const form = el("form.search", { role: "search", onsubmit }, input, el("button", "Search"));
  return { content: el("div.narrow", el("h1", "Mandates"), top, form, list), refresh };
}
