// The official TypeScript client, given only the gateway's address. It prints the address at which it wants the person
// to sign in, reads where the browser came back to, and then prints what its calls gave.
import { createInterface } from "node:readline";
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";

const [url, era] = process.argv.slice(2);
const redirectUrl = "http://127.0.0.1/callback";
const kept = {};
const authProvider = {
  redirectUrl,
  clientMetadata: {
    redirect_uris: [redirectUrl],
    grant_types: ["authorization_code", "refresh_token"],
    token_endpoint_auth_method: "none",
  },
  clientInformation: () => kept.client,
  saveClientInformation: (client) => void (kept.client = client),
  tokens: () => kept.tokens,
  saveTokens: (tokens) => void (kept.tokens = tokens),
  codeVerifier: () => kept.verifier,
  saveCodeVerifier: (verifier) => void (kept.verifier = verifier),
  discoveryState: () => kept.discovery,
  saveDiscoveryState: (discovery) => void (kept.discovery = discovery),
  redirectToAuthorization: (address) => console.log(address.href),
};
const options = era === "stateless" ? { versionNegotiation: { mode: { pin: "2026-07-28" } } } : {};
const newClient = () => new Client({ name: "script", version: "1" }, options);
const newTransport = () => new StreamableHTTPClientTransport(new URL(url), { authProvider });

const first = newTransport();
await newClient().connect(first).catch((error) => {
  if (!kept.verifier) throw error;
});
const { value: callback } = await createInterface({ input: process.stdin })[Symbol.asyncIterator]().next();
await first.finishAuth(new URL(callback).searchParams);

const client = newClient();
await client.connect(newTransport());
const balance = async () => (await client.callTool({ name: "balance", arguments: {} })).structuredContent;
const before = await balance();
// The 401 for this makes the client refresh its token, and the session goes on.
kept.tokens.access_token = "spoilt";
console.log(JSON.stringify([before, await balance()]));
await client.close();
