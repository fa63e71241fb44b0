// Usage: conformance.ts URL KEY_FILE
// Runs the official conformance scenarios that need no fixture tools on the server.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";

import { startBearerProxy } from "./bearer-proxy.ts";

const SCENARIOS = {
  "2025-11-25": [
    "server-initialize",
    "ping",
    "tools-list",
    "resources-list",
    "prompts-list",
    "dns-rebinding-protection",
  ],
  "2026-07-28": [
    "tools-list",
    "caching",
    "http-header-validation",
    "sep-2164-resource-not-found",
    "server-stateless",
  ],
};

const [serverUrl, keyFile] = process.argv.slice(2);
assert(serverUrl && keyFile, "usage: conformance.ts URL KEY_FILE");
const proxyUrl = await startBearerProxy(serverUrl, readFileSync(keyFile, "utf8").trim());

async function passes(scenario: string, revision: string): Promise<boolean> {
  const args = [
    "server",
    `--url=${proxyUrl}/mcp`,
    `--scenario=${scenario}`,
    `--spec-version=${revision}`,
    "--expected-failures=expected-failures.yml",
  ];
  // Not spawnSync, which would block the proxy.
  const options = { cwd: import.meta.dirname, stdio: "inherit" } as const;
  const [code] = await once(spawn("node_modules/.bin/conformance", args, options), "exit");
  return code === 0;
}

const failed: string[] = [];
for (const [revision, scenarios] of Object.entries(SCENARIOS)) {
  for (const scenario of scenarios) {
    if (!(await passes(scenario, revision))) failed.push(`${scenario} at ${revision}`);
  }
}
if (failed.length > 0) {
  console.error(`Failed scenarios: ${failed.join(", ")}`);
  process.exitCode = 1;
}
