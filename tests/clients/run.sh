#!/usr/bin/env bash
# Checks a teamlore binary with the official MCP clients, the conformance suite and a browser.
# Needs node (22.6 or newer), npm, python3, git, curl, jq, Chromium and PgBouncer.
set -euo pipefail

# shellcheck source=tests/clients/server.sh
source "$(dirname "$0")/server.sh"

new_team() { run_ts new-team.ts "$binary" "$url" "$1" >"$scratch/team.json"; }

need python3 git curl jq
CHROMIUM=${CHROMIUM:-$(command -v chromium || command -v google-chrome)} || fail "install Chromium, or set CHROMIUM to it"
PGBOUNCER=$(PATH=$PATH:/usr/sbin command -v pgbouncer) || fail "install PgBouncer"
export CHROMIUM PGBOUNCER
cd "$(dirname "$0")"
python=$scratch/venv/bin/python

step "Install"
./install.sh "$scratch/venv"

step "Start the server"
TEAMLORE_OIDC_ISSUER=http://127.0.0.1:$("$python" -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])')
export TEAMLORE_OIDC_ISSUER TEAMLORE_OIDC_CLIENT_ID=teamlore TEAMLORE_OIDC_CLIENT_SECRET='a secret'
start_server
url=$(server_url)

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
run_ts console-slips.ts "$binary"
run_ts console-trust.ts "$binary"

step "Two replicas behind PgBouncer"
run_ts replicas.ts "$binary"

step "Conformance"
node_modules/.bin/conformance authorization --url "$url" --scenario authorization-server-metadata-endpoint
run_ts conformance.ts "$url" "$TEAMLORE_DATA_DIR/agent.key"

step "The GitHub Action and the GitLab template"
# Only this check may have the server reach a loopback address, where its ID tokens' issuer is.
stop_server
TEAMLORE_ALLOWED_HOSTS=127.0.0.1 start_server
run_ts pipelines.ts "$binary" "$(server_url)"

step "All checks passed"
