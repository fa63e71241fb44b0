// Usage: new-team.ts BINARY URL SLUG
// Creates an org for one run of the loop, and prints it as a `Team`.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";

export interface Team {
  url: string;
  org: string;
  /** Verified addresses here may join. */
  domain: string;
  /** A reviewer who signs in with a password. */
  person: { email: string; password: string };
  keys: { agent: string; teammate: string; reviewer: string };
}

// Without rivals, any memory would be recalled first.
const OTHER_DRAFTS = [
  "Release notes are written in the pull request, and collected every Friday.",
  "The search indexer needs 4 GB of memory, or it is killed halfway through.",
  "Dates in the API are always in UTC.",
];

const [binary, url, slug] = process.argv.slice(2);
assert(binary && url && slug, "usage: new-team.ts BINARY URL SLUG");
const org = execFileSync(binary, ["admin", "org", "create", slug, "--json"], { encoding: "utf8" });
const ownerKey: string = JSON.parse(org).key;

async function post<Reply>(path: string, body: object, method = "POST"): Promise<Reply> {
  const response = await fetch(new URL(path, url), {
    method,
    headers: { Authorization: `Bearer ${ownerKey}`, "Content-Type": "application/json" },
    body: JSON.stringify(body),
  });
  const text = await response.text();
  assert(response.ok, `${method} ${path}: ${response.status} ${text}`);
  return JSON.parse(text);
}

async function newMemberKey(name: string, role: string, scopes: string[]): Promise<string> {
  const { id } = await post<{ id: string }>("/v1/members", { name, role });
  const { key } = await post<{ key: string }>("/v1/keys", { name, member: id, scopes });
  return key;
}

for (const content of OTHER_DRAFTS) await post("/v1/memories", { content });

const domain = `${slug}.example.com`;
await post("/v1/policy", { allowed_domains: [domain] }, "PATCH");

const person = { email: `dee@${domain}`, password: "correct horse battery" };
const { id } = await post<{ id: string }>("/v1/members", { name: "Dee", role: "reviewer" });
const invitation = await post<{ url: string }>(`/v1/members/${id}/invitation`, {});
const body = new URLSearchParams({ name: "Dee", ...person });
assert.equal((await fetch(invitation.url, { method: "POST", body, redirect: "manual" })).status, 303);

const team: Team = {
  url,
  org: slug,
  domain,
  person,
  keys: {
    // The agent works for a reviewer, so only its key's scopes keep it from confirming.
    agent: await newMemberKey("Ada", "reviewer", ["read", "write"]),
    teammate: await newMemberKey("Ben", "member", ["read", "write"]),
    reviewer: await newMemberKey("Cleo", "reviewer", ["read", "review"]),
  },
};
console.log(JSON.stringify(team));
