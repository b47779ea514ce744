// A long list keeps its length, its open rows and its scroll position when the page is reloaded.

import { place } from "./places.js";

const SAVED = "intentplane-list";
const lengths = new WeakMap();

addEventListener("pagehide", () => {
  const list = [...document.querySelectorAll("ol")].find((each) => lengths.has(each));
  if (!list) return;
  const open = [...list.children].flatMap((row, at) => (row.querySelector("details[open]") ? [at] : []));
  sessionStorage.setItem(SAVED, JSON.stringify({ place: place(), length: lengths.get(list)(), top: scrollY, open }));
});

// `length` says how many rows to ask for again. Call `restore` once they are there.
export function keepOverReload(list, length) {
  let saved = JSON.parse(sessionStorage.getItem(SAVED));
  if (saved?.place !== place()) saved = null;
  sessionStorage.removeItem(SAVED);
  lengths.set(list, length);
  const restore = () => {
    if (!saved) return;
    const { open, top } = saved;
    saved = null;
    open.forEach((at) => list.children[at]?.querySelector("details")?.toggleAttribute("open", true));
    scrollTo(0, top);
  };
  return { length: () => saved?.length, restore };
}
