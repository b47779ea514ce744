// Talking to the console, and to the person's passkey.

const TOKEN = "intentplane-token";
const WAIT_MS = 60_000;
// ES256, EdDSA and RS256, by their COSE numbers.
const ALGORITHMS = [-7, -8, -257];

export class SignedOut extends Error {}

// Without `waitMs`, a connection that has gone silent would hold the request for minutes.
export async function api(path, input = {}, waitMs = WAIT_MS) {
  const headers = { "content-type": "application/json", authorization: `Bearer ${localStorage.getItem(TOKEN)}` };
  const request = { method: "POST", headers, body: JSON.stringify(input), signal: AbortSignal.timeout(waitMs) };
  const response = await fetch(`/api/${path}`, request).catch(() => {
    throw new Error("The console cannot be reached. Is `intentplane console` still running?");
  });
  const reply = await response.json().catch(() => {
    throw new Error(`The console's answer (status ${response.status}) cannot be read.`);
  });
  if (response.status === 401) throw new SignedOut(reply.error);
  if (!response.ok) throw new Error(reply.error);
  return reply;
}

const fromHex = (text) => Uint8Array.from(text.match(/../g), (pair) => parseInt(pair, 16));
const fromBase64 = (text) => Uint8Array.from(atob(text.replaceAll("-", "+").replaceAll("_", "/")), (c) => c.charCodeAt(0));
const toBase64 = (buffer) =>
  btoa(String.fromCharCode(...new Uint8Array(buffer))).replaceAll("+", "-").replaceAll("/", "_").replaceAll("=", "");

async function ceremony(name, publicKey) {
  if (!navigator.credentials) throw new Error("This browser offers no passkeys here.");
  return navigator.credentials[name]({ publicKey }).catch((error) => {
    throw error.name === "NotAllowedError" ? new Error("The passkey was not used, so nothing was signed.") : error;
  });
}

export async function answer({ challenge, credential }) {
  const { id, response } = await ceremony("get", {
    challenge: fromHex(challenge),
    allowCredentials: credential ? [{ type: "public-key", id: fromBase64(credential) }] : [],
    userVerification: "required",
  });
  const assertion = {
    authenticator_data: toBase64(response.authenticatorData),
    client_data: toBase64(response.clientDataJSON),
    signature: toBase64(response.signature),
  };
  return { challenge, credential: id, assertion };
}

export const enter = async (path, input) => localStorage.setItem(TOKEN, (await api(path, input)).token);

export const signInByLink = (code) => enter("sign-in/link", { code });
export const signInByPasskey = async () => enter("sign-in/passkey", await answer(await api("sign-in/challenge")));
export const sign = async (choices) => api("requests/sign", await answer(await api("requests/prepare", choices)));
export const signOut = () => api("sign-out").finally(() => localStorage.removeItem(TOKEN));

export async function acceptInvitation(code, { name, challenge }) {
  const { id, response } = await ceremony("create", {
    challenge: fromHex(challenge),
    rp: { name: "intentplane" },
    user: { id: crypto.getRandomValues(new Uint8Array(16)), name, displayName: name },
    pubKeyCredParams: ALGORITHMS.map((alg) => ({ type: "public-key", alg })),
    authenticatorSelection: { residentKey: "required", userVerification: "required" },
  });
  const registration = {
    id,
    algorithm: response.getPublicKeyAlgorithm(),
    public: toBase64(response.getPublicKey()),
    authenticator_data: toBase64(response.getAuthenticatorData()),
    client_data: toBase64(response.clientDataJSON),
  };
  await enter("invitation/accept", { code, registration });
}
