#!/usr/bin/env bash
# Checks a teamlore binary with the real coding agents, in a network namespace that has only loopback.
# Needs Linux, unshare, setpriv, ip, git, node (22.6 or newer) and npm. AGENTS="codex gemini" runs only those.
set -euo pipefail

# shellcheck source=tests/clients/server.sh
source "$(dirname "$0")/../clients/server.sh"
cd "$(dirname "$0")"
installed=${XDG_CACHE_HOME:-$HOME/.cache}/teamlore-agents

install_agents() {
  cmp --silent package-lock.json "$installed/installed.json" && return
  mkdir -p "$installed"
  rm -f "$installed/installed.json"
  cp package.json package-lock.json "$installed"
  npm ci --prefix "$installed" --ignore-scripts --no-audit --no-fund --loglevel=error
  # These two put the program for this machine in place. No other install script is needed.
  node "$installed/node_modules/@anthropic-ai/claude-code/install.cjs"
  node "$installed/node_modules/opencode-ai/postinstall.mjs"
  cp package-lock.json "$installed/installed.json"
}

# Runs a command with only loopback. Codex's sandbox refuses to start with the capabilities that setting it up takes.
isolated() {
  local options=(--net)
  ((EUID == 0)) || options+=(--map-current-user --keep-caps)
  unshare "${options[@]}" sh -c 'ip link set lo up && exec setpriv --inh-caps=-all --ambient-caps=-all "$@"' sh "$@"
}

if [[ -z ${TEAMLORE_AGENTS_ISOLATED:-} ]]; then
  need unshare setpriv ip git
  isolated true || fail "cannot make a network namespace, and the agents never run outside one; run as root, or allow user namespaces"

  step "Install the agents"
  install_agents

  step "Let the server download what it needs"
  start_server
  stop_server

  isolated env TEAMLORE_AGENTS_ISOLATED=1 ./run.sh "$binary"
  exit
fi

[[ $(ip -oneline link show up | wc -l) -eq 1 ]] || fail "this network namespace has more than loopback"

step "Start the server, with no network"
start_server

step "Run the agents"
mkdir "$scratch/bin"
ln -s "$binary" "$scratch/bin/teamlore"
# OpenCode 2's program for this machine. Its usual package would take version 1's name.
ln -s "$installed"/node_modules/@opencode/cli-linux-*/bin/opencode "$scratch/bin/opencode2"
PATH=$scratch/bin:$installed/node_modules/.bin:$PATH run_ts check.ts "$(server_url)" "$scratch"

step "All checks passed"
