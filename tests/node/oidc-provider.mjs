// A real OpenID Connect server on loopback. Its arguments are its port, and a JSON file of its keys, clients and people.
import { readFileSync } from "node:fs";
import process from "node:process";
import Provider from "oidc-provider";

const [port, file] = process.argv.slice(2);
const { keys, clients, people, seconds } = JSON.parse(readFileSync(file, "utf8"));

const provider = new Provider(`http://127.0.0.1:${port}`, {
  jwks: { keys },
  clients,
  pkce: { required: () => true },
  cookies: { keys: ["for-tests"] },
  claims: { email: ["email", "email_verified"], profile: ["name"], groups: ["groups"] },
  // As most companies' providers do, it puts the claims in the ID token.
  conformIdTokenClaims: false,
  ttl: { IdToken: seconds, AccessToken: seconds, ClientCredentials: seconds, Grant: 600, Session: 600, Interaction: 600 },
  findAccount: (_, sub) => ({ accountId: sub, claims: () => ({ sub, email: `${sub}@acme.example`, email_verified: true, groups: people[sub] }) }),
  extraTokenClaims: (_, token) => ({ groups: people[token.clientId] }),
  features: {
    clientCredentials: { enabled: true },
    resourceIndicators: { getResourceServerInfo: (_, resource) => ({ scope: "chat", audience: resource.replace("urn:", ""), accessTokenFormat: "jwt" }) },
  },
});

// Its sign-in page would fetch a font from the internet.
provider.use(async (context, next) => {
  await next();
  if (typeof context.body === "string") context.body = context.body.replace(/@import url\(.*?\);/g, "");
});
provider.listen(Number(port), "127.0.0.1");
