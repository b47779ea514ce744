// An OpenID provider on loopback, for fictional people. Its one argument is the JSON that provider.py writes.
import { generateKeyPairSync } from "node:crypto";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { text } from "node:stream/consumers";
import Provider from "oidc-provider";

const { port, people, keys, clients } = JSON.parse(process.argv[2]);

// Keys are kept in files, so that a restart with another list rotates them.
function key({ kid, alg }) {
  if (!existsSync(`${kid}.json`)) {
    const kind = alg === "ES256" ? ["ec", { namedCurve: "P-256" }] : ["rsa", { modulusLength: 2048 }];
    writeFileSync(`${kid}.json`, JSON.stringify(generateKeyPairSync(...kind).privateKey.export({ format: "jwk" })));
  }
  return { ...JSON.parse(readFileSync(`${kid}.json`)), kid, alg, use: "sig" };
}

const claims = (name) => ({ email: `${name}@example.com`, email_verified: true, groups: people[name] });

const provider = new Provider(`http://127.0.0.1:${port}`, {
  clients,
  clientDefaults: { id_token_signed_response_alg: keys[0].alg },
  jwks: { keys: keys.map(key) },
  cookies: { keys: ["made up"] },
  claims: { openid: ["sub"], email: ["email", "email_verified"] },
  scopes: ["openid", "offline_access", "mcp"],
  findAccount: (_, name) => people[name] && { accountId: name, claims: () => ({ sub: name, ...claims(name) }) },
  extraTokenClaims: (_, token) => claims(token.accountId),
  issueRefreshToken: (_, client) => client.grantTypeAllowed("refresh_token"),
  features: {
    devInteractions: { enabled: false },
    registration: { enabled: true },
    resourceIndicators: {
      useGrantedResource: () => true,
      getResourceServerInfo: (_, audience) =>
        ({ scope: "mcp", audience, accessTokenFormat: "jwt", jwt: { sign: keys[0] } }),
    },
  },
});

// The login page asks only for a name, and the person consents to whatever the client asks.
provider.use(async (context, next) => {
  if (!context.path.startsWith("/interaction/")) return next();
  if (context.method === "GET") {
    context.body = '<form method="post"><input name="name" aria-label="Name"><button>Sign in</button></form>';
    return;
  }
  const accountId = new URLSearchParams(await text(context.req)).get("name");
  const { params } = await provider.interactionDetails(context.req, context.res);
  const grant = new provider.Grant({ accountId, clientId: params.client_id });
  grant.addOIDCScope(params.scope ?? "");
  if (params.resource) grant.addResourceScope(params.resource, "mcp");
  const result = { login: { accountId }, consent: { grantId: await grant.save() } };
  context.status = 303;
  context.redirect(await provider.interactionResult(context.req, context.res, result));
});

provider.listen(port, "127.0.0.1");
