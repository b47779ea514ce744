// The views that Back and Forward lead to, each kept as it was left: its rows, its scroll position and its focus.

const MAX_KEPT = 8;
const kept = new Map();

history.scrollRestoration = "manual";

// Names the current entry of the browser's history.
export function place() {
  if (!history.state?.place) history.replaceState({ place: `${Date.now()}-${Math.random()}` }, "");
  return history.state.place;
}

export function leave(view) {
  if (!view.place) return;
  kept.delete(view.place);
  kept.set(view.place, { view, top: scrollY, focused: document.activeElement });
  if (kept.size > MAX_KEPT) kept.delete(kept.keys().next().value);
}

export const keptHere = () => kept.get(place());
export const forgetPlaces = () => kept.clear();

// Puts a view's filter in the address, so that a reload or a link keeps it. The view is not loaded again.
export function setQuery(filter) {
  const query = String(new URLSearchParams(Object.entries(filter).filter(([, value]) => value)));
  history.replaceState(history.state, "", location.hash.split("?")[0] + (query && `?${query}`));
}
