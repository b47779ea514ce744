// Text that is meant to be pasted elsewhere.

import { button, el, notify } from "./dom.js";

// `pad` adds the white space that the pasted text needs around it.
export function copyable(text, pad = (same) => same) {
  const block = el("pre", text);
  const copy = async () => {
    getSelection().selectAllChildren(block);
    await navigator.clipboard.writeText(pad(text)).catch(() => {
      throw new Error("The browser did not allow copying. The text is selected, so copy it yourself.");
    });
    notify("Copied.");
  };
  return el("div.copyable", block, button("quiet", "Copy", copy));
}
