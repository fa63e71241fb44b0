#!/usr/bin/env bash
# Usage: schemathesis.sh BINARY [OPTION…]
# Sends generated requests for every operation to a temporary server with the demo's data.
set -euo pipefail
binary=$(realpath "$1")
shift
unset TEAMLORE_URL TEAMLORE_TOKEN TEAMLORE_DATABASE_URL TEAMLORE_PUBLIC_URL
TEAMLORE_DATA_DIR=$(mktemp -d)
export TEAMLORE_DATA_DIR TEAMLORE_RATE_LIMIT=0 TEAMLORE_LOG=error
cd "$TEAMLORE_DATA_DIR"

"$binary" serve --listen 127.0.0.1:0 >/dev/null &
server=$!
trap 'kill $server; wait $server; rm -rf "$TEAMLORE_DATA_DIR"' EXIT
until [[ -s server.url ]]; do kill -0 $server && sleep 0.2; done
key=$("$binary" admin demo --json | python3 -c 'import json, sys; print(json.load(sys.stdin)["key"])')

# The first three could lock the run out, and the last two would call a host that the run made up.
schemathesis run "$(<server.url)/openapi.json" --header "Authorization: Bearer $key" \
  --checks not_a_server_error,response_schema_conformance,content_type_conformance,status_code_conformance \
  --exclude-operation-id-regex '^(revoke_key|remove_member|update_member|set_digest|send_digest)$' "$@"
