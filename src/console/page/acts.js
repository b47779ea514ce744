// Acts that change something: the person reads what will happen, confirms it, and signs it if it loosens.

import { answer, api } from "./api.js";
import { button, el, fill, notify, values } from "./dom.js";
import { changes } from "./changes.js";

// Asks before `act` runs, and gives its result; or nothing if the person backs out. Focus starts on Cancel.
export function confirmed({ title, body, label, tone = "danger" }, act) {
  return new Promise((resolve) => {
    const fault = el("div", { role: "alert" });
    let [result, isActing] = [undefined, false];
    const proceed = async () => {
      isActing = true;
      try {
        result = (await act()) ?? true;
        dialog.close();
      } catch (error) {
        if (dialog.open) fill(fault, el("p.banner.bad", error.message));
        else notify(error.message, true);
      } finally {
        isActing = false;
      }
    };
    const cancel = button("", "Cancel", () => isActing || dialog.close());
    cancel.autofocus = true;
    const onclose = () => {
      dialog.remove();
      resolve(result);
    };
    const oncancel = (event) => isActing && event.preventDefault();
    const dialog = el("dialog.card", { "aria-labelledby": "question", onclose, oncancel },
      el("h2", { id: "question" }, title), el("div.body", { tabindex: 0 }, body), fault, el("div.actions", cancel, button(tone, label, proceed)));
    document.body.appendChild(dialog).showModal();
  });
}

// Runs an act of `acts.rs`. `title` asks, `effect` says what will follow, and `label` is the button's.
export async function loosen(path, input, { title, effect, label }) {
  const { confirm, done } = await api(path, { input });
  if (!confirm) return done;
  const { view, passkey } = confirm;
  const body = [
    effect && el("p", effect),
    changes(view.changes),
    view.trusted.length > 0 && el("section.group.trusted", values(view.trusted)),
    el("p.note", passkey ? "Your signature and the receipt cover what is shown here." : "Nobody is enrolled, so this needs no signature. It leaves a receipt."),
  ];
  return confirmed({ title, body, label: passkey ? `${label} and sign` : label, tone: "primary" }, async () => {
    const confirmation = { id: view.id, hash: view.hash, answer: passkey && (await answer(passkey)) };
    return (await api(path, { input, confirmed: confirmation })).done;
  });
}

// The button for such an act, or why this viewer has none. `done` is said once it has succeeded.
export function loosenButton(pulse, path, input, texts) {
  const act = async () => (await loosen(path, input, texts)) && notify(texts.done);
  const node = button(texts.tone ?? "", texts.label, act);
  if (!pulse.cannot_loosen) return node;
  node.disabled = true;
  return [node, el("span.note.obstacle", pulse.cannot_loosen)];
}
