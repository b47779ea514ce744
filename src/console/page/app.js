// Which view is shown, who is signed in, and keeping both up to date.
//
// A view is an async function of the pulse, the rest of the address, `show` and the address's query. It gives its
// `content` and a `refresh`. That is called on every beat, with the new pulse: time alone changes what a page should
// say, so no sign of news could be relied on.

import { SignedOut, acceptInvitation, api, signInByLink, signInByPasskey, signOut } from "./api.js";
import { activity } from "./activity.js";
import { budgets } from "./budgets.js";
import { button, el, fill, notify, redrawer, time } from "./dom.js";
import { forgetPlaces, keptHere, leave, place } from "./places.js";
import { interruptions } from "./interruptions.js";
import { mandates } from "./mandates.js";
import { receipts } from "./receipts.js";
import { providerButton, returnFromProvider } from "./provider.js";
import { requests } from "./requests.js";
import { search } from "./search.js";
import { sessions } from "./sessions.js";
import { tools } from "./tools.js";

const [BEAT_MS, PULSE_WAIT_MS] = [2000, 8000];
// A slow view rests for this many times as long as its refresh took.
const REST_FACTOR = 4;
const SECTIONS = [
  { path: "requests", title: "Approvals", view: requests },
  { path: "sessions", title: "Sessions", view: sessions, needs: ["sees_all"] },
  { path: "activity", title: "Activity", view: activity, needs: ["sees_all"] },
  { path: "search", title: "Search", view: search },
  { path: "budgets", title: "Budgets", view: budgets, needs: ["config"] },
  { path: "receipts", title: "Receipts", view: receipts },
  { path: "interruptions", title: "Interruptions", view: interruptions, needs: ["config"] },
  { path: "mandates", title: "Mandates", view: mandates, needs: ["config"] },
  { path: "tools", title: "Tools", view: tools, needs: ["config", "sees_all"] },
];

const main = document.querySelector("main");
let current = {};

const drawNavigation = redrawer(document.querySelector("nav"), ({ paths, open, waiting }) =>
  SECTIONS.filter(({ path }) => paths.includes(path)).map(({ path, title }) =>
    el("a", { href: `#/${path}`, "aria-current": path === open && "page" }, title,
      path === "requests" && waiting > 0 && el("span.badge", waiting))));

const drawWho = redrawer(document.getElementById("who"), (name) =>
  name && [el("span", name), button("quiet", "Sign out", () => signOut().finally(show))]);

function drawHeader(pulse, section) {
  const offered = SECTIONS.filter(({ needs = [] }) => pulse && needs.every((need) => pulse[need]));
  const waiting = pulse?.waiting.length ?? 0;
  drawNavigation({ paths: offered.map(({ path }) => path), open: section?.path, waiting });
  drawWho(pulse ? (pulse.name ?? "Not an approver") : null);
  document.title = `${waiting ? `(${waiting}) ` : ""}${section ? `${section.title} · ` : ""}intentplane`;
}

const signInCard = (heading, ...rest) => ({ content: el("section.card.sign-in", el("h1", heading), rest) });

const signInView = () =>
  signInCard("Sign in",
    el("p", "Approvers sign in with their passkey."),
    button("primary", "Sign in with a passkey", () => signInByPasskey().then(show)),
    providerButton(),
    el("p.note", "Without one, open the link that ", el("code", "intentplane console"), " printed."));

// A code must not stay in the address bar or the history.
const forgetCode = () => history.replaceState(null, "", "#/requests");

async function invitationView(code) {
  const invitation = await api("invitation", { code });
  return signInCard(`Welcome, ${invitation.name}`,
    el("p", `You are invited to be an approver: ${invitation.terms}.`),
    button("primary", "Create a passkey", () => acceptInvitation(code, invitation).then(forgetCode).then(show)),
    el("p.note", "Each approval will take this passkey with your PIN, fingerprint or face. An agent has none of them."));
}

async function load() {
  const [address, query] = location.hash.split(/\?(.*)/s);
  const [, path, rest = ""] = address.split("/");
  if (path === "join") return invitationView(rest);
  if (path === "sign-in") {
    forgetCode();
    await signInByLink(rest).catch((error) => notify(error.message, true));
    return load();
  }
  const [section, pulse] = [SECTIONS.find((each) => each.path === path) ?? SECTIONS[0], await api("pulse")];
  const opening = async () => section.view(pulse, decodeURIComponent(rest), show, new URLSearchParams(query));
  return { ...(await opening().then((view) => ({ ...view, place: place() }), failureView)), section, pulse };
}

function failureView(error) {
  if (!(error instanceof SignedOut)) return { ...signInCard("That cannot be shown", el("p", error.message)), fault: error.message };
  forgetPlaces();
  return signInView();
}

const drawStale = redrawer(document.getElementById("stale"), (stale) =>
  stale && el("p.banner.bad", "Not up to date: this page is as it was at ", time(stale.since), `. ${stale.cause}`));

function markStale(cause) {
  drawStale(cause && { since: current.readAt, cause });
  document.body.classList.toggle("stale", Boolean(cause));
}

function present(view) {
  current = view;
  markStale(null);
  drawHeader(view.pulse, view.section);
  fill(main, view.content);
  main.focus({ preventScroll: true });
}

async function show() {
  const turn = (current = {});
  const view = await load().catch(failureView);
  if (turn === current) present({ ...view, readAt: Date.now() });
}

async function navigate() {
  document.querySelector("dialog")?.close();
  leave(current);
  const kept = keptHere();
  if (!kept) return show().then(() => scrollTo(0, 0));
  present(kept.view);
  scrollTo(0, kept.top);
  kept.focused?.focus({ preventScroll: true });
  wake();
}

// What decides which parts and buttons a view has.
const rights = ({ name, sees_all: seesAll, cannot_loosen: obstacle }) => JSON.stringify([name, seesAll, obstacle]);

async function beat(view) {
  if (view.fault) {
    const again = await load().catch(failureView);
    if (view === current && again.fault !== view.fault) present({ ...again, readAt: Date.now() });
    return;
  }
  if (!view.pulse) return;
  const pulse = await api("pulse", {}, PULSE_WAIT_MS);
  if (view !== current) return;
  if (rights(pulse) !== rights(view.pulse)) {
    forgetPlaces();
    return show();
  }
  drawHeader(pulse, view.section);
  await view.refresh?.(pulse);
  Object.assign(view, { pulse, readAt: Date.now() });
  if (view === current) markStale(null);
}

let [isDue, endRest] = [false, () => {}];

function wake() {
  isDue = true;
  endRest();
}

addEventListener("hashchange", navigate);
addEventListener("acted", wake);
addEventListener("online", wake);
document.addEventListener("visibilitychange", wake);
await returnFromProvider().catch((error) => notify(error.message, true));
await show();
for (let tookMs = 0; ; ) {
  if (!isDue) await new Promise((resolve) => setTimeout((endRest = resolve), Math.max(BEAT_MS, REST_FACTOR * tookMs)));
  [isDue, tookMs] = [false, 0];
  if (document.hidden) continue;
  const [view, start] = [current, performance.now()];
  try {
    await beat(view);
    tookMs = Math.min(performance.now() - start, PULSE_WAIT_MS);
  } catch (error) {
    if (view !== current) continue;
    if (error instanceof SignedOut) await show();
    else markStale(error.message);
  }
}
