// Usage: loop.ts TEAM_FILE REVISION [BINARY]
// With a BINARY, the agents go through its bridge, which never lets a reviewer's key review.
// An agent remembers, a teammate recalls and a reviewer confirms. loop.py takes the same steps.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";

import type { Team } from "./new-team.ts";
import { CLIENTS, type McpClient, throughBridge } from "./ts-clients.ts";

const FACT =
  "Warm the price cache before switching traffic, or checkout times out for the first minute.";
const QUESTION = "why does checkout hang right after we move traffic?";

type Arguments = Record<string, unknown>;
type ToolResult = { isError?: boolean; content: { type: string; text: string }[] };
type Memory = { id: string; status: string; version: number; content: string };

async function connect(team: Team, key: string, revision: string, bridge?: string): Promise<McpClient> {
  const open = CLIENTS[revision];
  assert(open, `no client for the revision ${revision}`);
  const headers = { Authorization: `Bearer ${key}` };
  const { client, negotiated } = bridge
    ? await throughBridge(bridge, team.url, key, revision)
    : await open(new URL("/mcp", team.url), { headers });
  assert.equal(negotiated, revision);
  assert(client.getInstructions(), "the server has no instructions");
  return client;
}

async function toolNames(client: McpClient): Promise<string[]> {
  return (await client.listTools()).tools.map((tool) => tool.name);
}

async function call<Reply>(client: McpClient, name: string, args: Arguments, isError = false) {
  const result = (await client.callTool({ name, arguments: args })) as ToolResult;
  const exchange = `${name} ${JSON.stringify(args)} gave ${JSON.stringify(result)}`;
  assert.equal(result.isError ?? false, isError, exchange);
  const [block, ...others] = result.content;
  assert(block?.type === "text" && others.length === 0, exchange);
  return JSON.parse(block.text) as Reply;
}

async function assertLacksScope(client: McpClient, name: string, args: Arguments) {
  const problem = await call<{ code: string; detail: string }>(client, name, args, true);
  assert.equal(problem.code, "insufficient_scope");
  assert(problem.detail, "the failure has no detail");
}

async function recall(client: McpClient, filter: Arguments = {}): Promise<Memory[]> {
  const args = { query: QUESTION, ...filter };
  return (await call<{ results: Memory[] }>(client, "recall", args)).results;
}

async function authorClient(team: Team, id: string): Promise<string | undefined> {
  const headers = { Authorization: `Bearer ${team.keys.teammate}` };
  const response = await fetch(new URL(`/v1/memories/${id}`, team.url), { headers });
  assert.equal(response.status, 200);
  return ((await response.json()) as { author: { client?: string } }).author.client;
}

const [teamFile, revision, bridge] = process.argv.slice(2);
assert(teamFile && revision, "usage: loop.ts TEAM_FILE REVISION");
const team: Team = JSON.parse(readFileSync(teamFile, "utf8"));
const agent = await connect(team, team.keys.agent, revision, bridge);
const teammate = await connect(team, team.keys.teammate, revision, bridge);
const reviewer = await connect(team, team.keys.reviewer, revision);

const agentTools = await toolNames(agent);
assert(agentTools.includes("remember") && !agentTools.includes("review"), agentTools.join());
const { id, version } = await call<Memory>(agent, "remember", { content: FACT });

const confirmation = { id, version, status: "confirmed" };
await assertLacksScope(agent, "review", confirmation);
await assertLacksScope(agent, "execute", { operation: "review", arguments: confirmation });

const [first] = await recall(teammate);
assert.deepEqual([first?.id, first?.content, first?.status], [id, FACT, "draft"]);
assert.deepEqual(await recall(teammate, { status: "confirmed" }), []);

assert((await toolNames(reviewer)).includes("review"), "the reviewer is not shown `review`");
await call(reviewer, "review", confirmation);
const confirmed = await recall(teammate, { status: "confirmed" });
assert.deepEqual(
  confirmed.map((memory) => [memory.id, memory.status]),
  [[id, "confirmed"]],
);

const client = await authorClient(team, id);
assert(client && client !== "rmcp", "the memory does not say which client wrote it");

await Promise.all([agent.close(), teammate.close(), reviewer.close()]);
console.log(`Passed at ${revision}, with author.client "${client}".`);
