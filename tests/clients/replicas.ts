// Usage: replicas.ts BINARY
// Starts two replicas at once behind PgBouncer in transaction mode, on the running server's PostgreSQL,
// and sends requests to them in turn.

import assert from "node:assert/strict";
import { type ChildProcess, execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { chmodSync, mkdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { type Server, createServer, request } from "node:http";
import type { AddressInfo } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";

import type { Team } from "./new-team.ts";

const [binary] = process.argv.slice(2);
const data = process.env.TEAMLORE_DATA_DIR;
assert(binary && data, "usage: replicas.ts BINARY");

async function listen(server: Server): Promise<number> {
  await once(server.listen(0, "127.0.0.1"), "listening");
  return (server.address() as AddressInfo).port;
}

async function freePort(): Promise<number> {
  const server = createServer();
  const port = await listen(server);
  server.close();
  return port;
}

const [pooler, ...replicas] = [await freePort(), await freePort(), await freePort()];
let turn = 0;
const balancer = createServer((incoming, outgoing) => {
  const { url: path, method, headers } = incoming;
  const relay = request({ host: "127.0.0.1", port: replicas[turn++ % 2], path, method, headers }, (reply) => {
    outgoing.writeHead(reply.statusCode ?? 502, reply.headers).flushHeaders();
    reply.pipe(outgoing);
  });
  incoming.pipe(relay).on("error", () => outgoing.destroy());
});
const url = `http://127.0.0.1:${await listen(balancer)}`;

// The database's owner is no superuser.
const status = readFileSync(`${data}/postgres/postmaster.pid`, "utf8").split("\n");
const psql = `${readFileSync(`${data}/postgres/postmaster.opts`, "utf8").split("/postgres ")[0]}/psql`;
const sql = (database: string, statement: string) => promisify(execFile)(psql, ["-h", status[4] ?? "", "-U", "teamlore", database, "-c", statement]);
await sql("postgres", "CREATE ROLE shared LOGIN CREATEROLE");
await sql("postgres", "CREATE DATABASE shared OWNER shared");
await sql("shared", "CREATE EXTENSION vector");

const folder = `${data}/pooler`;
mkdirSync(folder);
chmodSync(folder, 0o755);
const settings = ["listen_addr = 127.0.0.1", `listen_port = ${pooler}`, "unix_socket_dir =", "auth_type = any", "pool_mode = transaction", "default_pool_size = 3"];
writeFileSync(`${folder}/pgbouncer.ini`, `[databases]\nshared = host=${status[4]} user=shared\n[pgbouncer]\n${settings.join("\n")}\n`, { mode: 0o644 });
const { uid, gid } = statSync(`${data}/postgres`);
const running: ChildProcess[] = [spawn(process.env.PGBOUNCER ?? "pgbouncer", ["--quiet", `${folder}/pgbouncer.ini`], { uid, gid, stdio: "inherit" })];

const env = {
  ...process.env,
  TEAMLORE_DATABASE_URL: `postgres://shared@127.0.0.1:${pooler}/shared`,
  TEAMLORE_STATEMENT_CACHE: "false",
  TEAMLORE_PUBLIC_URL: url,
  TEAMLORE_DATA_DIR: `${folder}/data`,
  TEAMLORE_LOG: "error,rmcp=off",
};
const script = async (...words: string[]) => (await promisify(execFile)(process.execPath, [...process.execArgv, ...words], { env })).stdout;

async function call(team: Team, path: string, body: object): Promise<string> {
  const response = await fetch(url + path, { method: "POST", headers: { Authorization: `Bearer ${team.keys.agent}` }, body: JSON.stringify(body) });
  const text = await response.text();
  assert(response.ok, text);
  return text;
}

async function staysApart(team: Team, other: Team) {
  const stream = await fetch(`${url}/v1/events/stream?describe=true`, { headers: { Authorization: `Bearer ${team.keys.teammate}` } });
  const notes = [...Array(20).keys()].map((number) => `Note ${number} of ${team.org}.`);
  const write = async (content: string) => (await call(team, "/v1/memories", { content })) + (await call(team, "/v1/recall", { query: content }));
  let seen = (await Promise.all(notes.map(write))).join();
  let streamed = "";
  for await (const chunk of stream.body?.pipeThrough(new TextDecoderStream()) ?? []) {
    streamed += chunk;
    if (notes.every((note) => streamed.includes(note))) break;
  }
  seen += streamed;
  assert(notes.every((note) => streamed.includes(note)) && !seen.includes(other.org));
}

try {
  await sleep(1000);
  running.push(...replicas.map((port) => spawn(binary, ["serve", "--listen", `127.0.0.1:${port}`], { env, stdio: ["ignore", "ignore", "inherit"] })));
  for (const port of replicas) {
    while (!(await fetch(`http://127.0.0.1:${port}/readyz`).catch(() => undefined))?.ok) {
      assert(running.every((it) => it.exitCode === null), "a replica or PgBouncer has stopped");
      await sleep(200);
    }
  }
  const newTeam = async (org: string, ...check: string[]): Promise<Team> => {
    const team = await script("new-team.ts", binary, url, org);
    writeFileSync(`${folder}/team.json`, team);
    await script(check[0] ?? "", `${folder}/team.json`, ...check.slice(1));
    return JSON.parse(team);
  };
  const [first, second] = [await newTeam("alpha-org", "loop.ts", "2025-11-25"), await newTeam("omega-org", "oauth.ts")];
  await Promise.all([staysApart(first, second), staysApart(second, first)]);
  console.log("Two replicas behind PgBouncer pass the loop, OAuth and the event stream, and keep orgs apart.");
} finally {
  for (const child of running.reverse()) {
    if (child.exitCode === null && child.kill()) await once(child, "exit");
  }
  balancer.closeAllConnections();
  balancer.close();
}
