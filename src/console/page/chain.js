// The verdict on a chain of receipts. Each pass reads the whole chain, and the verdict says when it began.

import { api } from "./api.js";
import { button, count, el, fill, time } from "./dom.js";

// A long chain rests for this many times as long as a pass took.
const REST_FACTOR = 20;
// A pass that takes longer no longer leaves the last verdict standing.
const QUIET_MS = 3000;

export function chainVerdict(tenant, onVerdict) {
  const [text, banner] = [el("span.grow"), el("div.banner.heading.plain")];
  let [isRunning, dueAt, verdict] = [false, 0, null];
  const say = (tone, ...words) => {
    banner.className = `banner heading ${tone}`;
    fill(text, words);
  };
  const draw = () => {
    const { fault, fault_at: seq, verified, startedAt } = verdict;
    const link = seq != null && el("a", { href: `#/receipts/${encodeURIComponent(tenant)}?text=%23${seq}` }, "Show it");
    if (fault) say("bad", `The chain is broken: ${fault}. Do not rely on the rows and totals below. `, link);
    else if (verified === 0) say("plain", "There are no receipts to verify.");
    else say("good", `The chain is sound: ${count(verified, "receipt")} verified at `, time(startedAt), ". ",
      el("span.note", "Only a checkpoint kept elsewhere proves that none was cut off the end."));
  };
  const verify = async (isAsked) => {
    if (isRunning) return;
    const startedAt = Date.now();
    isRunning = true;
    try {
      let step = await api("chain", { tenant });
      for (; step.next != null; step = await api("chain", { tenant, at: step.next })) {
        if (!banner.isConnected) return;
        if (!verdict?.fault && (isAsked || !verdict || Date.now() - startedAt > QUIET_MS)) say("plain", `Verifying: ${count(step.verified, "receipt")} so far…`);
      }
      if (!step.fault && verdict?.startedAt > startedAt) return;
      const isNews = !verdict?.fault || verdict.fault !== step.fault;
      [verdict, dueAt] = [{ ...step, startedAt }, Date.now() + REST_FACTOR * (Date.now() - startedAt)];
      if (isNews) draw();
      onVerdict(verdict);
    } catch (error) {
      if (!verdict?.fault) say("warn", `The chain was not verified. ${error.message}`);
    } finally {
      isRunning = false;
    }
  };
  fill(banner, text, button("quiet", "Verify again", () => verify(true)));
  say("plain", "Verifying…");
  return {
    banner,
    refresh: () => void (Date.now() >= dueAt && verify(false)),
    // A row that fails its own check outranks a verdict from before it was edited.
    contradict(seq, fault) {
      if (verdict?.fault) return;
      verdict = { fault: `receipt ${seq} ${fault}`, fault_at: seq, startedAt: Date.now() };
      dueAt = 0;
      draw();
    },
  };
}
