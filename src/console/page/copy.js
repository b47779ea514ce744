// Text that is meant to be pasted elsewhere.

import { button, el, notify } from "./dom.js";

export function copyable(text, label = "Copy") {
  const block = el("pre", text);
  const copy = async () => {
    getSelection().selectAllChildren(block);
    await navigator.clipboard.writeText(text).catch(() => {
      throw new Error("The browser did not allow copying. The text is selected, so copy it yourself.");
    });
    notify("Copied.");
  };
  return el("div.copyable", block, button("quiet", label, copy));
}
