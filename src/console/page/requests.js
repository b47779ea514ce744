// Requests that wait for an approver.

import { api } from "./api.js";
import { answered } from "./answered.js";
import { card, choice, signAll } from "./card.js";
import { button, chip, count, el, empty, fill, redrawer, words } from "./dom.js";
import { requestView } from "./request.js";

// The calls that are ticked, to be signed with one touch.
function selection() {
  const boxes = new Map();
  const ticked = () => [...boxes].filter(([box]) => box.checked).map(([, view]) => choice(view));
  const bar = el("div.run");
  const draw = redrawer(bar, (number) => number > 0 && button("primary", `Approve ${count(number, "call")}`, () => signAll(ticked())));
  const update = () => draw(ticked().length);
  const box = (view) => {
    const input = el("input", { type: "checkbox", "aria-label": `Select ${view.title}`, onchange: update });
    boxes.set(input, view);
    return input;
  };
  return { bar, box, update };
}

// An answered card keeps its place and its height, so that a second tap cannot land on the next card's button.
function close(node, state) {
  const [actions, hadFocus] = [node.querySelector(".actions"), node.contains(document.activeElement)];
  node.style.minHeight = `${node.offsetHeight}px`;
  node.classList.add("closed");
  node.querySelectorAll("input").forEach((box) => Object.assign(box, { checked: false, disabled: true }));
  node.querySelector(".heading .chip").replaceWith(chip(state));
  fill(actions, el("span", { tabindex: -1 }, `No longer waiting: ${words(state)}.`));
  if (hadFocus) actions.firstChild.focus({ preventScroll: true });
}

export async function requests(pulse, id, show, query) {
  if (id) return requestView(pulse, id, show);
  const [ticks, cards, past] = [selection(), new Map(), answered(query.get("search") ?? "")];
  const [list, status] = [el("div"), el("div")];
  const drawStatus = redrawer(status, ({ all, shown }) =>
    all === 0 ? empty("Nothing is waiting for you.") : all > shown && el("p.note", `${all - shown} more will show once these are answered.`));
  // A card never moves under the pointer: new ones go last, and none is taken away.
  const refresh = async () => {
    const { count: all, waiting, states } = await api("requests", { followed: [...cards.keys()] });
    for (const each of waiting.filter(({ view }) => !cards.has(view.id))) {
      cards.set(each.view.id, { state: "pending", node: list.appendChild(card(each, { pulse, show, box: ticks.box })) });
    }
    for (const [known, state] of Object.entries(states)) {
      const shown = cards.get(known);
      if (shown.state !== state) close(shown.node, state);
      shown.state = state;
    }
    drawStatus({ all, shown: [...cards.values()].filter(({ state }) => state === "pending").length });
    ticks.update();
    await past.refresh();
  };
  await refresh();
  return { content: el("div.narrow", el("h1", "Approvals"), list, status, ticks.bar, past.content), refresh };
}
