// A real OpenID provider on loopback: node oidc-provider.js PORT REDIRECT_URI
//
// Whatever is typed at its login page is the person's email address. With "FAULT/" in front, the
// provider misbehaves in that way.
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { decodeJwt, exportJWK, generateKeyPair, SignJWT } from "jose";
import Provider from "oidc-provider";

const [port, redirectUri] = process.argv.slice(2);
const { privateKey } = await generateKeyPair("RS256", { extractable: true });
const stranger = await generateKeyPair("RS256");

const FORGED = {
  resigned: {},
  audience: { aud: "another-client" },
  issuer: { iss: "https://another.example" },
  expired: { exp: 1 },
  signature: {},
};

const provider = new Provider(`http://127.0.0.1:${port}`, {
  clients: [{ client_id: "protem", client_secret: "sesame", redirect_uris: [redirectUri] }],
  jwks: { keys: [{ ...(await exportJWK(privateKey)), kid: "one" }] },
  cookies: { keys: ["for tests"] },
  claims: { email: ["email", "email_verified"], profile: ["name"] },
  pkce: { required: () => true },
  // Its own pages load a font from another host.
  features: { devInteractions: { enabled: false } },
  renderError: (ctx, out) => (ctx.body = out),
  findAccount: (_, sub) => ({
    accountId: sub,
    claims: () => ({
      sub,
      email: sub.split("/").pop(),
      email_verified: !sub.startsWith("unverified/"),
    }),
  }),
});

provider.use(async (ctx, next) => {
  await next();
  if (ctx.path !== "/token" || !ctx.body.id_token) return;
  const claims = decodeJwt(ctx.body.id_token);
  const [fault] = claims.sub.split("/");
  if (!(fault in FORGED)) return;
  ctx.body.id_token = await new SignJWT({ ...claims, ...FORGED[fault] })
    .setProtectedHeader({ alg: "RS256", kid: "one" })
    .sign(fault === "signature" ? stranger.privateKey : privateKey);
});

async function logIn(request, response) {
  if (request.method === "GET") {
    response.setHeader("Content-Type", "text/html");
    return response.end('<form method="post"><input name="login"><button>Log in</button></form>');
  }
  const accountId = new URLSearchParams(await text(request)).get("login");
  if (!accountId) {
    return provider.interactionFinished(request, response, { error: "access_denied" });
  }
  const { params } = await provider.interactionDetails(request, response);
  const grant = new provider.Grant({ accountId, clientId: params.client_id });
  grant.addOIDCScope(params.scope);
  const result = { login: { accountId }, consent: { grantId: await grant.save() } };
  return provider.interactionFinished(request, response, result);
}

const serve = provider.callback();
createServer((request, response) =>
  (request.url.startsWith("/interaction/") ? logIn : serve)(request, response),
).listen(port, "127.0.0.1");
