// Usage: sso.ts TEAM_FILE
// Signs in through a real OpenID provider, at TEAMLORE_OIDC_ISSUER. Only `verified…` logins have a verified address.

import assert from "node:assert/strict";
import { once } from "node:events";
import { readFileSync } from "node:fs";

import Provider from "oidc-provider";
import type { Page } from "playwright-core";

import type { Team } from "./new-team.ts";
import { withPage } from "./person.ts";

const [teamFile] = process.argv.slice(2);
const { TEAMLORE_OIDC_ISSUER, TEAMLORE_OIDC_CLIENT_ID, TEAMLORE_OIDC_CLIENT_SECRET } = process.env;
assert(teamFile && TEAMLORE_OIDC_ISSUER && TEAMLORE_OIDC_CLIENT_ID, "usage: sso.ts TEAM_FILE");
const team: Team = JSON.parse(readFileSync(teamFile, "utf8"));

const provider = new Provider(TEAMLORE_OIDC_ISSUER, {
  clients: [
    {
      client_id: TEAMLORE_OIDC_CLIENT_ID,
      client_secret: TEAMLORE_OIDC_CLIENT_SECRET,
      redirect_uris: [`${team.url}/sso/callback`],
    },
  ],
  claims: { email: ["email", "email_verified"], profile: ["name"] },
  findAccount: (_, sub) => ({
    accountId: sub,
    claims: () => ({
      sub,
      name: sub,
      email: `${sub}@${team.domain}`,
      email_verified: sub.startsWith("verified"),
    }),
  }),
});
const listener = provider.listen(Number(new URL(TEAMLORE_OIDC_ISSUER).port), "127.0.0.1");
await once(listener.unref(), "listening");

async function signIn(page: Page, login: string) {
  // The provider's own pages ask for a web font.
  await page.route((url) => url.hostname !== "127.0.0.1", (route) => route.abort());
  await page.goto(team.url);
  await page.getByRole("button", { name: "Continue with" }).click();
  await page.locator("[name=login]").fill(login);
  await page.locator("[name=password]").fill("any");
  await page.getByRole("button", { name: "Sign-in" }).click();
  await page.getByRole("button", { name: "Continue" }).click();
}

await withPage(async (page) => {
  await signIn(page, "unverified");
  await page.getByText("You need an invitation").waitFor();
});
await withPage(async (page) => {
  await signIn(page, "verified");
  await page.getByRole("button", { name: `Join ${team.org}` }).click();
  await page.getByRole("heading", { name: `${team.org} member` }).waitFor();
});
listener.closeAllConnections();
console.log("A verified address joined through OpenID Connect, and an unverified one did not.");
