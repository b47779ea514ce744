// What servers have changed in their tools, to accept or refuse.

import { api } from "./api.js";
import { confirmed, loosenButton } from "./acts.js";
import { changes } from "./changes.js";
import { button, chip, count, el, empty, notify, redrawer } from "./dom.js";

const CHANGED_AGAIN = "The server changed this again while the page was open. Read it again.";

const standing = ({ route, withheld }) =>
  route === "hidden" ? "the config hides it from the agent in any case"
    : withheld ? "withheld from the agent" : "it works, and the agent sees its earlier text";

function change(pulse, { server, shown }, { tool, report }, isChangedAgain) {
  const name = tool || "its instructions";
  const refuse = async () => {
    const body = el("p", "The agent will not get this definition, and you will not be reminded of it. You can still accept it later.");
    const question = { title: `Refuse the change to ${name}?`, body, label: "Refuse the change" };
    if (await confirmed(question, () => api("tools/refuse", { server, tool, shown }))) notify("Refused.");
  };
  return el("section.change",
    el("div.heading", el("h3", tool || "Its instructions"), chip(report.status), el("span.note", standing(report))),
    isChangedAgain && el("p.banner.warn", CHANGED_AGAIN),
    changes(report.diff.trimEnd().split("\n").slice(2)),
    el("div.actions",
      loosenButton(pulse, "tools/accept", { server, tool, shown }, {
        title: `Accept the change to ${name}?`,
        effect: isChangedAgain ? CHANGED_AGAIN : "The agent will read this text, and may follow it.",
        label: "Accept",
        done: "Accepted. Running gateways use it within a second.",
      }),
      report.status !== "refused" && button("danger", "Refuse", refuse)));
}

export async function tools(pulse) {
  const [content, firstSeen] = [el("div.narrow"), new Map()];
  const isChangedAgain = ({ server }, { tool, digest }) => {
    const key = JSON.stringify([server, tool]);
    if (!firstSeen.has(key)) firstSeen.set(key, digest);
    return firstSeen.get(key) !== digest;
  };
  const card = (each) => {
    const { server, shown, changed, unchanged } = each;
    const waiting = changed.filter(({ report }) => report.status !== "refused");
    return el("section.card", el("h2", server),
      el("p.note", unchanged.length > 0 ? `As first seen or last accepted: ${unchanged.join(", ")}.` : changed.length === 0 && "No tool has been seen yet."),
      changed.map((tool) => change(pulse, each, tool, isChangedAgain(each, tool))),
      waiting.length > 1 && el("div.actions.change", loosenButton(pulse, "tools/accept", { server, shown }, {
        title: `Accept ${count(waiting.length, "change")} of ${server}?`,
        effect: "The agent will read these texts, and may follow them.",
        label: `Accept all ${waiting.length}`,
        done: "Accepted. Running gateways use them within a second.",
      })));
  };
  const draw = redrawer(content, (servers) =>
    [el("h1", "Tools"), servers.length === 0 && empty("The config names no server."), servers.map(card)]);
  const refresh = async () => draw(await api("tools"));
  await refresh();
  return { content, refresh };
}
