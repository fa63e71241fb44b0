#!/usr/bin/env node
// Runs the client that npm installed for this platform, as one of the optional dependencies.
const { spawnSync } = require("node:child_process");

const platform = `${process.platform}-${process.arch}`;
const file = process.platform === "win32" ? "teamlore.exe" : "teamlore";

let program;
try {
  program = require.resolve(`teamlore-${platform}/${file}`);
} catch {
  console.error(`error: teamlore-${platform} is not installed. Install teamlore with its optional dependencies.`);
  process.exit(1);
}

const { status, signal, error } = spawnSync(program, process.argv.slice(2), { stdio: "inherit" });
if (error) throw error;
if (signal) process.kill(process.pid, signal);
process.exit(status ?? 1);
