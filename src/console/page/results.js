// The results of a search that the server makes in steps. The page says how far it has come, and goes on by itself.

import { button, el, fill, redrawer, time } from "./dom.js";
import { place } from "./places.js";

const PAGE = 50;
// A search that took longer is not repeated unasked. It says when it was made.
const QUICK_MS = 1500;
const PAUSE_MS = 200;
const SAVED = "intentplane-results";

// The list on the screen notes its length, open rows and scroll position before a reload.
let latest;
addEventListener("pagehide", () => latest?.());

function takeSaved() {
  const saved = JSON.parse(sessionStorage.getItem(SAVED));
  sessionStorage.removeItem(SAVED);
  return saved?.place === place() ? saved : null;
}

function progress({ isRunning, isOver, share, reached, madeAt, fault }, summary) {
  const reach = reached != null && ["back to ", time(reached), `, ${Math.floor(share * 100)}% of all`];
  return [
    fault && el("p.banner.bad", fault),
    isRunning && el("p.note", "Searching… ", reach),
    !isRunning && !isOver && !fault && summary == null && el("p.note", "Searched ", reach, "."),
    madeAt && el("p.note", "As it was at ", time(madeAt), ". Search again for anything newer."),
  ];
}

// `start` takes `step(cursor, onlyCount)` and how to show its items. With `summary`, it counts on to the end.
export function results(label) {
  const [list, status, totals, none] = [el("ol.rows", { "aria-label": label }), el("div", { role: "status" }), el("div"), el("p.empty")];
  let [rows, saved, search, run] = [new Map(), takeSaved(), null, null];
  const drawStatus = redrawer(status, (state) => progress(state, search.summary));
  const drawTotals = redrawer(totals, (tally) => tally && search.summary(tally));
  const older = button("quiet", "Show older", () => go({ ...run, wanted: run.items.size + PAGE }));
  older.hidden = none.hidden = true;

  const show = (shown, isRunning) => {
    const rowOf = ([key, item]) => {
      const [known, text] = [rows.get(key), JSON.stringify(item)];
      if (known?.text === text) return [key, known];
      const node = search.draw(item);
      if (known?.node.querySelector("details[open]") || saved?.open.includes(key)) node.querySelector("details")?.toggleAttribute("open", true);
      return [key, { text, node }];
    };
    rows = new Map([...shown.items].map(rowOf));
    const nodes = new Set([...rows.values()].map((row) => row.node));
    [...list.children].filter((node) => !nodes.has(node)).forEach((node) => node.remove());
    [...nodes].forEach((node, at) => list.children[at] === node || list.insertBefore(node, list.children[at]));
    const [isOver, { share, reached_ms: reached } = {}] = [shown.cursor === null, shown.last];
    fill(none, search.nothing);
    [older.hidden, none.hidden] = [isOver || rows.size < shown.wanted, !isOver || rows.size > 0];
    drawTotals(shown.tally ?? null);
    drawStatus({ isRunning, isOver, share, reached, madeAt: !isRunning && shown.tookMs > QUICK_MS && shown.madeAt, fault: shown.fault });
    if (saved && !isRunning) {
      const { top } = saved;
      saved = null;
      restore(top);
    }
  };
  const restore = (top, tries = 50) => (list.isConnected ? scrollTo(0, top) : tries > 0 && setTimeout(restore, 20, top, tries - 1));

  // A quiet run replaces the list only at its end. A later run ends an earlier one.
  async function go(mine, isQuiet = false) {
    const began = performance.now();
    run = Object.assign(mine, { items: new Map(mine.items), isRunning: true, fault: null });
    const step = async (cursor, onlyCount) => {
      const page = await search.step(cursor, onlyCount);
      if (run !== mine) return null;
      mine.last = page;
      if (page.next == null && search.summary) mine.tally = { found: page.found, totals: page.totals };
      return page;
    };
    const pause = async () => {
      if (run === mine && (!isQuiet || performance.now() - began > QUICK_MS)) show(mine, true);
      // A page that the person has left costs the store nothing.
      while (run === mine && !list.isConnected) {
        await new Promise((resolve) => setTimeout(resolve, PAUSE_MS));
        if (!list.isConnected && performance.now() - began > 60_000) throw new Error("The search was stopped. Search again.");
      }
    };
    try {
      while (run === mine && mine.cursor !== null && mine.items.size < mine.wanted) {
        const page = await step(mine.cursor, false);
        page?.items.forEach((item) => mine.items.has(search.key(item)) || mine.items.set(search.key(item), item));
        mine.cursor = page?.next ?? null;
        if (mine.cursor !== null && mine.items.size < mine.wanted) await pause();
      }
      for (let cursor = mine.cursor; run === mine && search.summary && !mine.tally && cursor != null; ) {
        await pause();
        cursor = (await step(cursor, true))?.next;
      }
    } catch (error) {
      if (isQuiet) throw error;
      mine.fault = error.message;
    } finally {
      Object.assign(mine, { isRunning: false, tookMs: mine.tookMs + performance.now() - began });
    }
    if (run === mine) show(mine, false);
  }

  const fresh = (wanted) => ({ wanted, tookMs: 0, madeAt: Date.now() });
  const save = () => {
    const open = [...rows].filter(([, row]) => row.node.querySelector("details[open]")).map(([key]) => key);
    if (list.isConnected) sessionStorage.setItem(SAVED, JSON.stringify({ place: place(), wanted: run.wanted, top: scrollY, open }));
  };
  return {
    content: [status, totals, list, none, older],
    start(next) {
      [search, rows, latest] = [next, new Map(), save];
      const first = fresh(saved?.wanted ?? PAGE);
      show({ ...first, items: new Map() }, true);
      go(first);
    },
    async refresh() {
      latest = save;
      if (!run.isRunning && run.tookMs <= QUICK_MS && !status.querySelector(".bad")) await go(fresh(run.wanted), true);
    },
  };
}
