// The results of a search that the server makes in steps. The page says how far it has come, and goes on by itself.

import { button, el, fill, redrawer, time } from "./dom.js";
import { keepOverReload } from "./reload.js";

const PAGE = 50;
// A search is repeated after this many times as long as it took. A slow one therefore says when it was made.
const REST_FACTOR = 10;
const QUICK_MS = 1000;
// While its page is not shown, a search waits this long for the person to come back.
const [PAUSE_MS, MAX_PAUSES] = [200, 300];

const progress = ({ isRunning, reach, madeAt, fault }) => [
  fault && el("p.banner.bad", fault),
  isRunning && el("p.note", "Searching… ", reach && ["back to ", time(reach.time), `, ${Math.floor(reach.share * 100)}% of all`]),
  madeAt && el("p.note", "As it was at ", time(madeAt), "."),
];

// Takes `run` on until it has the rows that it wants and, for a search with a `summary`, has counted to the end.
async function advance(run, { step, key, summary }, goOn) {
  const take = async (cursor, onlyCount) => {
    const { items, next, found, totals, share, reached_ms: reached } = await step(cursor, onlyCount);
    items.forEach((item) => run.items.has(key(item)) || run.items.set(key(item), item));
    run.reach = reached != null && { time: reached, share };
    if (summary && next == null) run.tally = { found, totals };
    return next ?? null;
  };
  const lacksRows = () => run.cursor !== null && run.items.size < run.wanted;
  while (lacksRows()) {
    run.cursor = await take(run.cursor, false);
    if (lacksRows() && !(await goOn())) return;
  }
  let cursor = run.cursor;
  while (summary && !run.tally && (await goOn())) cursor = await take(cursor, true);
}

export function results(label) {
  const [list, status, totals, none] = [el("ol.rows", { "aria-label": label }), el("div", { role: "status" }), el("div"), el("p.empty")];
  // The run that is on the screen, and the latest one, which may be a repeat that is not shown before its end.
  let [rows, search, shown, latest, dueAt] = [new Map(), null, null, null, 0];
  const reload = keepOverReload(list, () => shown.wanted);
  const drawStatus = redrawer(status, progress);
  const drawTotals = redrawer(totals, (tally) => tally && search.summary(tally));
  const older = button("quiet", "Show older", () => void go({ ...shown, items: new Map(shown.items), wanted: rows.size + PAGE }));

  const rowOf = ([key, item]) => {
    const [known, text] = [rows.get(key), JSON.stringify(item)];
    if (known?.text === text) return [key, known];
    const node = search.draw(item);
    if (known?.node.querySelector("details[open]")) node.querySelector("details").open = true;
    return [key, { text, node }];
  };
  const show = (run, isRunning) => {
    [shown, rows] = [run, new Map([...run.items].map(rowOf))];
    const nodes = new Set([...rows.values()].map((row) => row.node));
    [...list.children].filter((node) => !nodes.has(node)).forEach((node) => node.remove());
    [...nodes].forEach((node, at) => list.children[at] === node || list.insertBefore(node, list.children[at]));
    [older.hidden, none.hidden] = [run.cursor === null || rows.size < PAGE, run.cursor !== null || rows.size > 0];
    drawTotals(run.tally ?? null);
    drawStatus({ isRunning, reach: isRunning && run.reach, madeAt: run.tookMs > QUICK_MS && run.madeAt, fault: run.fault });
    if (!isRunning || rows.size >= run.wanted) reload.restore();
  };

  async function go(run, isRepeat = false) {
    const [began, mine] = [Date.now(), search];
    [latest, dueAt, run.fault] = [run, Infinity, null];
    const goOn = async () => {
      if (latest === run && !isRepeat) show(run, true);
      for (let pauses = 0; latest === run && !list.isConnected; pauses += 1) {
        if (pauses === MAX_PAUSES) throw new Error("The search was stopped while its page was not shown.");
        await new Promise((resolve) => setTimeout(resolve, PAUSE_MS));
      }
      return latest === run;
    };
    await advance(run, mine, goOn).catch((error) => (run.fault = error.message));
    if (latest !== run) return;
    run.tookMs += Date.now() - began;
    dueAt = Date.now() + (run.fault ? 0 : REST_FACTOR * run.tookMs);
    show(isRepeat && run.fault ? { ...shown, fault: run.fault } : run, false);
  }

  const fresh = (wanted) => ({ wanted, items: new Map(), tookMs: 0, madeAt: Date.now() });
  return {
    content: [status, totals, list, none, older],
    // `next` has `step(cursor, onlyCount)`, each item's `key`, how to `draw` it, and what to say of `nothing`.
    start(next) {
      [search, rows] = [next, new Map()];
      fill(none, next.nothing);
      const run = fresh(reload.length() ?? PAGE);
      show(run, true);
      go(run);
    },
    refresh: () => void (Date.now() >= dueAt && go(fresh(shown.wanted), true)),
  };
}
