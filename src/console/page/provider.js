// Signing in through the identity provider.

import { api, enter } from "./api.js";
import { button, el } from "./dom.js";

const LOGIN = "intentplane-login";

async function begin() {
  const { url, login } = await api("sign-in/provider/begin");
  localStorage.setItem(LOGIN, JSON.stringify({ login, address: location.hash }));
  location.assign(url);
}

// Stays hidden unless the config names a provider.
export function providerButton() {
  const holder = el("p");
  holder.hidden = true;
  api("sign-in/provider").then(({ host }) => {
    if (host) holder.append(button("quiet", `Sign in with ${host}`, begin));
    holder.hidden = !host;
  }, () => {});
  return holder;
}

// If the provider has just sent the browser back, finishes the sign-in and returns to where it began.
export async function returnFromProvider() {
  const query = location.search;
  if (!new URLSearchParams(query).has("state")) return;
  const { login = "", address = "" } = JSON.parse(localStorage.getItem(LOGIN)) ?? {};
  localStorage.removeItem(LOGIN);
  history.replaceState(null, "", `/${address}`);
  await enter("sign-in/provider/finish", { login, query });
}
