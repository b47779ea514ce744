// Building the page. Text only ever becomes text nodes, with its invisible characters spelled out.

const DECEPTIVE = /[^\P{Cc}\n\t]|[\p{Cf}\u034F\u115F\u1160\u2028\u2029\u3164\uFFA0\u{E0000}-\u{E0FFF}]/gu;

export const visible = (text) =>
  String(text).replaceAll("\r\n", "\n").replace(DECEPTIVE, (c) => `\\u{${c.codePointAt(0).toString(16)}}`);

const nodes = (children) =>
  children
    .flat(Infinity)
    .filter((child) => child || child === 0)
    .map((child) => (child instanceof Node ? child : visible(child)));

export const fill = (node, ...children) => node.replaceChildren(...nodes(children));

// `name` is a tag with its classes, like `p.note`. A plain object among the rest gives attributes and handlers.
function build(namespace, name, rest) {
  const [tag, ...classes] = name.split(".");
  const node = document.createElementNS(namespace, tag);
  node.classList.add(...classes.filter(Boolean));
  const attributes = rest[0]?.constructor === Object ? rest.shift() : {};
  for (const [key, value] of Object.entries(attributes)) {
    if (key.startsWith("on")) node.addEventListener(key.slice(2), value);
    else if (value !== false && value != null) node.setAttribute(key, value === true ? "" : value);
  }
  fill(node, rest);
  return node;
}

export const el = (name, ...rest) => build("http://www.w3.org/1999/xhtml", name, rest);
export const svg = (name, ...rest) => build("http://www.w3.org/2000/svg", name, rest);

const TONES = {
  good: ["allow", "approved", "approval", "done", "full_fidelity", "used", "happened", "active"],
  warn: ["ask", "pending", "unapproved", "medium", "unknown", "paused", "changed", "new", "void", "not_carried_out"],
  bad: ["deny", "rejected", "rejection", "withdrawn", "high", "critical", "failed", "error", "ended", "refused", "revoked"],
};
const WORDS = {
  allow: "allowed", deny: "blocked", ask: "asked", pending: "waiting", unapproved: "needs approval",
  unknown: "outcome unknown", withdrawn: "taken back", void: "no longer counts",
};

export const tone = (name) => Object.keys(TONES).find((key) => TONES[key].includes(name)) ?? "plain";
export const words = (name) => (Object.hasOwn(WORDS, name) ? WORDS[name] : String(name).replaceAll("_", " "));
export const chip = (name, title) => el(`span.chip.${tone(name)}`, { title }, words(name));
export const count = (number, noun) => `${number.toLocaleString()} ${noun}${number === 1 ? "" : "s"}`;
export const empty = (text) => el("p.empty", text);
export const toolName = (name) => String(name ?? "").replace(/^mcp__(.+?)__/, "$1.");
export const sessionLink = (id) => `#/sessions/${encodeURIComponent(id)}`;
export const stepLink = (session, call) => `${sessionLink(session)}?${new URLSearchParams({ call })}`;
export const requestLink = (id) => `#/requests/${encodeURIComponent(id)}`;

export function time(moment) {
  const date = new Date(moment);
  if (Number.isNaN(date.getTime())) return el("time", "unknown");
  const isToday = date.toDateString() === new Date().toDateString();
  const style = isToday ? { timeStyle: "medium" } : { dateStyle: "medium", timeStyle: "short" };
  return el("time", { datetime: date.toISOString() }, date.toLocaleString([], { ...style, hourCycle: "h23" }));
}

export const values = (rows) =>
  el("dl.values", rows.map(({ name, value, origin }) =>
    [el("dt", name), el("dd", el("code", value), origin && el("span.origin", origin))]));

const NOTICE_MS = 8000;
let noticeTimer;

export function notify(text, isError = false) {
  const notice = document.getElementById("notice");
  fill(notice, el(isError ? "p.bad" : "p.good", text));
  clearTimeout(noticeTimer);
  noticeTimer = setTimeout(() => fill(notice), NOTICE_MS);
}

// A button that cannot be pressed twice at once, and whose failure the person sees. The page is refreshed after it.
export function button(name, label, act) {
  const node = el(`button.${name}`, { type: "button" }, label);
  node.addEventListener("click", async () => {
    if (node.ariaBusy === "true") return;
    node.ariaBusy = "true";
    try {
      await act();
    } catch (error) {
      notify(error.message, true);
    } finally {
      node.ariaBusy = "false";
      dispatchEvent(new Event("acted"));
    }
  });
  return node;
}

const labelOf = (node) => `${node.tagName} ${node.getAttribute("href") ?? node.ariaLabel ?? node.textContent}`;

// Redrawing replaces nodes. What was open or had the focus is found again by its label, if only one node has that.
function keepingPlace(root, redraw) {
  const focused = root.contains(document.activeElement) && document.activeElement;
  const opened = [...root.querySelectorAll("details[open] > summary")];
  redraw();
  const twinOf = (old) => {
    const alike = [...root.querySelectorAll(old.tagName)].filter((node) => labelOf(node) === labelOf(old));
    return alike.length === 1 ? alike[0] : null;
  };
  opened.filter((old) => !old.isConnected).forEach((old) => twinOf(old)?.parentNode.toggleAttribute("open", true));
  if (focused && focused !== document.activeElement) twinOf(focused)?.focus({ preventScroll: true });
}

// Draws a part anew only if its data differs, so that selections and typing survive a poll.
export function redrawer(node, draw) {
  let drawn;
  return (data) => {
    const text = JSON.stringify(data);
    if (text !== drawn) keepingPlace(node, () => fill(node, draw(data)));
    drawn = text;
  };
}

// A list that is read from its newest end, a page at a time. `refresh` reads every page that is shown again,
// so a row that has changed or gone never stays. It takes the first page if the caller has that already.
export function feed(list, { fetch, key, draw, nothing }) {
  let [rows, pages, turn] = [new Map(), [], 0];
  const older = button("quiet", "Show older", async () => {
    const page = await fetch(pages.at(-1).next);
    turn += 1;
    show([...pages, page]);
  });
  const none = empty(nothing);
  older.hidden = none.hidden = true;
  const rowOf = (item) => {
    const [known, text] = [rows.get(key(item)), JSON.stringify(item)];
    return [key(item), known?.text === text ? known : { text, node: draw(item) }];
  };
  const show = (read) => {
    [pages, rows] = [read, new Map(read.flatMap((page) => page.items).map(rowOf))];
    const nodes = new Set([...rows.values()].map((row) => row.node));
    keepingPlace(list, () => {
      [...list.children].filter((node) => !nodes.has(node)).forEach((node) => node.remove());
      [...nodes].forEach((node, at) => list.children[at] === node || list.insertBefore(node, list.children[at]));
    });
    [older.hidden, none.hidden] = [pages.at(-1).next == null, rows.size > 0];
  };
  const refresh = async (first) => {
    const mine = (turn += 1);
    const read = [first ?? (await fetch())];
    while (read.length < pages.length && read.at(-1).next != null) read.push(await fetch(read.at(-1).next));
    if (mine === turn && older.ariaBusy !== "true") show(read);
  };
  return { refresh, footer: [none, older] };
}
