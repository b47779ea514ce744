// Talking to the console, and to the person's passkey.

const TOKEN = "intentplane-token";
// ES256, EdDSA and RS256, by their COSE numbers.
const ALGORITHMS = [-7, -8, -257];

export class SignedOut extends Error {}

export async function api(path, input = {}) {
  const headers = { "content-type": "application/json", authorization: `Bearer ${localStorage.getItem(TOKEN)}` };
  const response = await fetch(`/api/${path}`, { method: "POST", headers, body: JSON.stringify(input) }).catch(() => {
    throw new Error("The console cannot be reached. Is `intentplane console` still running?");
  });
  const reply = await response.json().catch(() => ({ error: `The console answered ${response.status}.` }));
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

async function answer({ challenge, credential }) {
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

const enter = async (path, input) => localStorage.setItem(TOKEN, (await api(path, input)).token);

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
