// A unified diff. Where a line was replaced, the words that differ are marked.

import { el } from "./dom.js";

const KINDS = { "+": "added", "-": "removed", "@": "place", "#": "place" };

// The line, with all between the start and the end that it shares with `other` marked.
function against(line, other) {
  const [own, theirs] = [line, other].map((text) => text.slice(1).split(/(?<=\s)/));
  const most = Math.min(own.length, theirs.length);
  let [start, end] = [0, 0];
  while (start < most && own[start] === theirs[start]) start += 1;
  while (start + end < most && own.at(-1 - end) === theirs.at(-1 - end)) end += 1;
  const [before, middle, after] = [own.slice(0, start), own.slice(start, own.length - end), own.slice(own.length - end)];
  return [line[0], before.join(""), middle.length > 0 && el("mark", middle.join("")), after.join("")];
}

export function changes(lines) {
  const signs = (at, length) => Array.from({ length }, (_, offset) => lines[at + offset]?.[0] ?? " ").join("");
  const isReplaced = (at) => /^[^-]-\+[^+]$/.test(signs(at - 1, 4));
  const content = (line, at) =>
    isReplaced(at) ? against(line, lines[at + 1]) : isReplaced(at - 1) ? against(line, lines[at - 1]) : line || " ";
  return lines.length > 0 && el("pre.diff", lines.map((line, at) => el(`span.${KINDS[line[0]] ?? ""}`, content(line, at))));
}
