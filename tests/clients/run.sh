#!/usr/bin/env bash
# Checks a teamlore binary with the official MCP clients, the conformance suite and a browser.
# Needs node (22.6 or newer), npm, python3, Chromium and PgBouncer.
set -euo pipefail

# The first start on a machine downloads PostgreSQL and a model.
readonly START_SECONDS=600

fail() {
  echo "error: $*" >&2
  exit 1
}

step() { printf '\n== %s\n' "$*"; }

# Node strips types without being asked only from 22.18.
run_ts() { node --experimental-strip-types --disable-warning=ExperimentalWarning "$@"; }

check_tools() {
  for tool in node npm python3; do
    command -v "$tool" >/dev/null || fail "$tool is not on PATH"
  done
  CHROMIUM=${CHROMIUM:-$(command -v chromium || command -v google-chrome)} || fail "install Chromium, or set CHROMIUM to it"
  PGBOUNCER=$(PATH=$PATH:/usr/sbin command -v pgbouncer) || fail "install PgBouncer"
  export CHROMIUM PGBOUNCER
  run_ts --eval '' 2>/dev/null || fail "Node 22.6 or newer is needed, not $(node --version)"
}

start_server() {
  unset TEAMLORE_URL TEAMLORE_TOKEN TEAMLORE_DATABASE_URL TEAMLORE_PUBLIC_URL
  export TEAMLORE_DATA_DIR=$scratch/data
  export TEAMLORE_CONFIG_DIR=$scratch/config TEAMLORE_OIDC_CLIENT_ID=teamlore TEAMLORE_OIDC_CLIENT_SECRET='a secret'
  TEAMLORE_OIDC_ISSUER=http://127.0.0.1:$("$python" -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])')
  export TEAMLORE_OIDC_ISSUER
  "$binary" serve --listen 127.0.0.1:0 >"$scratch/server.log" 2>&1 &
  server_pid=$!
  local deadline=$((SECONDS + START_SECONDS))
  # The server writes this file last, after the keys.
  until [[ -s $TEAMLORE_DATA_DIR/server.url ]]; do
    kill -0 "$server_pid" 2>/dev/null || fail "the server stopped before it was ready"
    ((SECONDS < deadline)) || fail "the server was not ready after $START_SECONDS seconds"
    sleep 0.2
  done
  url=$(<"$TEAMLORE_DATA_DIR/server.url")
}

clean_up() {
  local status=$?
  if [[ -n $server_pid ]]; then
    kill -TERM "$server_pid" 2>/dev/null || status=1
    wait "$server_pid" || status=1
    if ((status != 0)); then
      step "Failed. The server's log"
      grep -v '"status":[234]' "$scratch/server.log"
    fi
  fi
  rm -rf "$scratch"
  exit "$status"
}

new_team() { run_ts new-team.ts "$binary" "$url" "$1" >"$scratch/team.json"; }

[[ $# -eq 1 && -f $1 && -x $1 ]] || fail "usage: $0 PATH_TO_TEAMLORE"
binary=$(realpath "$1")
check_tools
cd "$(dirname "$0")"

server_pid=
scratch=$(mktemp -d)
trap clean_up EXIT
trap 'exit 130' INT
trap 'exit 143' TERM
# Under root, PostgreSQL runs as another user, who must be able to reach the data folder.
chmod 711 "$scratch"
python=$scratch/venv/bin/python

step "Install"
./install.sh "$scratch/venv"

step "Start the server"
start_server

for revision in 2025-11-25 2026-07-28; do
  step "The loop in TypeScript, at $revision"
  new_team "ts-$revision"
  run_ts loop.ts "$scratch/team.json" "$revision"
  step "The same through the bridge"
  new_team "bridge-$revision"
  run_ts loop.ts "$scratch/team.json" "$revision" "$binary"
done

step "The loop in Python"
new_team python
"$python" loop.py "$scratch/team.json"

step "OAuth and single sign-on"
new_team oauth
run_ts oauth.ts "$scratch/team.json"
"$python" -B oauth.py "$scratch/team.json"
run_ts sso.ts "$scratch/team.json"

step "The console in Chromium"
run_ts console.ts "$binary"

step "Two replicas behind PgBouncer"
run_ts replicas.ts "$binary"

step "Conformance"
node_modules/.bin/conformance authorization --url "$url" --scenario authorization-server-metadata-endpoint
run_ts conformance.ts "$url" "$TEAMLORE_DATA_DIR/agent.key"

step "All checks passed"
