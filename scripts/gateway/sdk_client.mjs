// Makes the calls in CALLS with an official TypeScript SDK, and prints the results. Arguments: v1 or v2.
const { TARGET, TOKEN, CALLS, NODE_EXTRA_CA_CERTS, ...env } = process.env;
const v1 = process.argv[2] === "v1";
const modules = v1
  ? ["sdk/client/index.js", "sdk/client/stdio.js", "sdk/client/streamableHttp.js", "sdk/types.js"]
  : ["client", "client/stdio"];
const sdk = Object.assign({}, ...(await Promise.all(modules.map((it) => import(`@modelcontextprotocol/${it}`)))));

const target = JSON.parse(TARGET);
const transport = Array.isArray(target)
  ? new sdk.StdioClientTransport({ command: target[0], args: target.slice(1), env })
  : new sdk.StreamableHTTPClientTransport(new URL(target), {
      requestInit: { headers: { Authorization: `Bearer ${TOKEN}` } },
    });
const client = new sdk.Client(
  { name: "script", version: "1" },
  { capabilities: { elicitation: {} }, ...(v1 ? {} : { versionNegotiation: { mode: { pin: "2026-07-28" } } }) },
);
client.setRequestHandler(v1 ? sdk.ElicitRequestSchema : "elicitation/create", () => ({
  action: "accept",
  content: { confirm: true },
}));
await client.connect(transport);
await client.listTools();
for (const call of JSON.parse(CALLS)) console.log(JSON.stringify(await client.callTool(call)));
await client.close();
