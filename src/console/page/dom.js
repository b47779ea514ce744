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
  good: ["allow", "approved", "approval", "done", "full_fidelity", "used"],
  warn: ["ask", "pending", "unapproved", "medium", "unknown", "paused", "changed", "new"],
  bad: ["deny", "rejected", "rejection", "withdrawn", "high", "critical", "failed", "error", "ended"],
};
const WORDS = { allow: "allowed", deny: "blocked", ask: "asked", pending: "waiting", unapproved: "needs approval" };

export const tone = (name) => Object.keys(TONES).find((key) => TONES[key].includes(name)) ?? "plain";
export const words = (name) => (Object.hasOwn(WORDS, name) ? WORDS[name] : String(name).replaceAll("_", " "));
export const chip = (name, title) => el(`span.chip.${tone(name)}`, { title }, words(name));
export const count = (number, noun) => `${number.toLocaleString()} ${noun}${number === 1 ? "" : "s"}`;
export const empty = (text) => el("p.empty", text);
export const toolName = (name) => String(name ?? "").replace(/^mcp__(.+?)__/, "$1.");
export const sessionLink = (id) => `#/sessions/${encodeURIComponent(id)}`;

export function time(moment) {
  const date = new Date(moment);
  if (Number.isNaN(date.getTime())) return el("time", "unknown");
  const isToday = date.toDateString() === new Date().toDateString();
  const style = isToday ? { timeStyle: "medium" } : { dateStyle: "medium", timeStyle: "short" };
  return el("time", { datetime: date.toISOString() }, date.toLocaleString([], { ...style, hourCycle: "h23" }));
}

export function diff(lines) {
  const kinds = { "+": "added", "-": "removed", "@": "place", "#": "place" };
  return el("pre.diff", lines.map((line) => el(`span.${kinds[line[0]] ?? ""}`, line || " ")));
}

const NOTICE_MS = 8000;
let noticeTimer;

export function notify(text, isError = false) {
  const notice = document.getElementById("notice");
  fill(notice, el(isError ? "p.bad" : "p.good", text));
  clearTimeout(noticeTimer);
  noticeTimer = setTimeout(() => fill(notice), NOTICE_MS);
}

// A button that cannot be pressed twice at once, and whose failure the person sees.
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
    }
  });
  return node;
}

// Draws a part anew only if its data differs, so that focus and typing survive a poll.
export function redrawer(node, draw) {
  let drawn;
  return (data) => {
    const text = JSON.stringify(data);
    if (text !== drawn) fill(node, draw(data));
    drawn = text;
  };
}

// A list that is read from its newest end. `refresh` adds what is new; a button fetches older pages.
export function feed(list, { fetch, key, draw, nothing }) {
  const rows = new Map();
  let next;
  const older = button("quiet", "Show older", async () => append(await fetch(next)));
  const none = empty(nothing);
  const rowOf = (item) => {
    const [known, text] = [rows.get(key(item)), JSON.stringify(item)];
    if (known?.text === text) return known.node;
    known?.node.remove();
    rows.set(key(item), { text, node: draw(item) });
    return rows.get(key(item)).node;
  };
  const append = (page) => {
    list.append(...page.items.map(rowOf));
    next = page.next;
    [older.hidden, none.hidden] = [next == null, rows.size > 0];
  };
  const refresh = (page) => {
    if (!page.items.some((item) => rows.has(key(item)))) {
      rows.clear();
      fill(list);
      return append(page);
    }
    page.items.map(rowOf).forEach((row, at) => list.children[at] === row || list.insertBefore(row, list.children[at]));
  };
  return { refresh, footer: [none, older] };
}
