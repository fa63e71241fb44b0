// Usage: oauth.ts TEAM_FILE
// Given only the URL, each official client discovers, registers, signs in, refreshes and calls tools.

import assert from "node:assert/strict";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";

import * as modern from "@modelcontextprotocol/client";
import { UnauthorizedError } from "@modelcontextprotocol/sdk/client/auth.js";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import type {
  OAuthClientInformationMixed,
  OAuthTokens,
} from "@modelcontextprotocol/sdk/shared/auth.js";

import type { Team } from "./new-team.ts";
import { inChromium, overHttp } from "./person.ts";
import { IDENTITY, type McpClient } from "./ts-clients.ts";

const [teamFile] = process.argv.slice(2);
assert(teamFile, "usage: oauth.ts TEAM_FILE");
const team: Team = JSON.parse(readFileSync(teamFile, "utf8"));
const url = new URL("/mcp", team.url);
const app = createServer((_, response) => response.end("Connected.")).listen(0, "127.0.0.1");
await once(app.unref(), "listening");
const callback = `http://127.0.0.1:${(app.address() as AddressInfo).port}/callback`;

class Provider {
  readonly redirectUrl = callback;
  readonly clientMetadata = { client_name: IDENTITY.name, redirect_uris: [callback] };
  registration: OAuthClientInformationMixed | undefined;
  saved: OAuthTokens | undefined;
  discovery: modern.OAuthDiscoveryState | undefined;
  verifier = "";
  visits: URL[] = [];

  clientInformation = () => this.registration;
  saveClientInformation = (registration: OAuthClientInformationMixed) => {
    this.registration = registration;
  };
  tokens = () => this.saved;
  saveTokens = (tokens: OAuthTokens) => {
    this.saved = tokens;
  };
  discoveryState = () => this.discovery;
  saveDiscoveryState = (state: modern.OAuthDiscoveryState) => {
    this.discovery = state;
  };
  codeVerifier = () => this.verifier;
  saveCodeVerifier = (verifier: string) => {
    this.verifier = verifier;
  };
  redirectToAuthorization = (it: URL) => void this.visits.push(it);

  get visit(): URL {
    assert(this.visits[0], "the client never asked to sign in");
    return this.visits[0];
  }
}

async function useAndRefresh(client: McpClient, provider: Provider) {
  const call = async (name: string, args: Record<string, unknown>) =>
    JSON.stringify(await client.callTool({ name, arguments: args }));
  assert.match(await call("remember", { content: "Sign-in works." }), /mem_/);

  const before = provider.saved;
  assert(before?.scope === "read write", JSON.stringify(before?.scope));
  provider.saved = { ...before, access_token: "no.longer.valid" };
  assert.match(await call("recall", { query: "does sign-in work?" }), /Sign-in works/);
  assert.notEqual(provider.saved.refresh_token, before.refresh_token);
  assert.equal(provider.visits.length, 1);
  await client.close();
}

{
  const authProvider = new Provider();
  const first = new StreamableHTTPClientTransport(url, { authProvider });
  await assert.rejects(new Client(IDENTITY).connect(first), UnauthorizedError);
  const answer = await overHttp(team)(authProvider.visit);
  await first.finishAuth(answer.searchParams.get("code") ?? "");
  const client = new Client(IDENTITY);
  await client.connect(new StreamableHTTPClientTransport(url, { authProvider }));
  await useAndRefresh(client, authProvider);
  console.log("The 2025 client signed in and refreshed.");
}

{
  const authProvider = new Provider();
  const newClient = () => new modern.Client(IDENTITY, { versionNegotiation: { mode: "auto" } });
  const first = new modern.StreamableHTTPClientTransport(url, { authProvider });
  await assert.rejects(newClient().connect(first));
  await first.finishAuth((await inChromium(team, callback)(authProvider.visit)).searchParams);
  const client = newClient();
  await client.connect(new modern.StreamableHTTPClientTransport(url, { authProvider }));
  await useAndRefresh(client, authProvider);
  console.log("The 2026 client signed in through Chromium, and refreshed.");
}
