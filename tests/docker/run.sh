#!/usr/bin/env bash
# Usage: run.sh PATH_TO_TEAMLORE
# Checks docker/ without a container engine: with the real Compose, Caddy, PostgreSQL and server, and a scripted `docker`.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
# shellcheck disable=SC2034
root=$(realpath "$here/../..")

# The first start on a machine downloads PostgreSQL and a model.
readonly START_SECONDS=600

fail() {
  echo "error: $*" >&2
  exit 1
}

step() { printf '== %s\n' "$*"; }

# These two keep what a command printed in $output.
succeeds() { output=$("$@" 2>&1) || fail "\`$*\` failed: $output"; }
refuses() { if output=$("$@" 2>&1); then fail "\`$*\` succeeded: $output"; fi; }
says() { [[ $output == *"$1"* ]] || fail "expected '$1' in: $output"; }
omits() { [[ $output != *"$1"* ]] || fail "did not expect '$1' in: $output"; }
equal() { [[ $1 == "$2" ]] || fail "expected '$2', got '$1'"; }

within() {
  local deadline=$((SECONDS + $1))
  shift
  until "$@" >/dev/null 2>&1; do
    ((SECONDS < deadline)) || fail "gave up waiting for \`$*\`"
    sleep 0.1
  done
}

is_ready() {
  kill -0 "$server" || exit 1
  [[ -s $TEAMLORE_DATA_DIR/server.url ]]
}

# Takes a port, and then options for `serve`.
start_server() {
  rm -f "$TEAMLORE_DATA_DIR/server.url"
  "$binary" serve --listen "127.0.0.1:$1" "${@:2}" >"$scratch/server.log" 2>&1 &
  server=$!
  within "$START_SECONDS" is_ready
}

stop_server() { kill "$server" && wait "$server"; }

# PostgreSQL refuses to run as root.
unprivileged() {
  if ((EUID == 0)); then runuser --user nobody -- "$@"; else "$@"; fi
}

clean_up() {
  local status=$?
  jobs -p | xargs --no-run-if-empty kill 2>/dev/null || true
  wait
  cd /
  [[ ! -e $cluster/data/postmaster.pid ]] || unprivileged pg_ctl stop --silent --mode=immediate --pgdata "$cluster/data"
  ((status == 0)) || tail -n 10 "$scratch"/*.log >&2 || true
  rm -rf "$scratch"
  exit "$status"
}

[[ $# -eq 1 && -f $1 && -x $1 ]] || fail "usage: $0 PATH_TO_TEAMLORE"
binary=$(realpath "$1")
for tool in caddy cargo curl docker-compose git jq python3; do
  command -v "$tool" >/dev/null || fail "$tool is not on PATH; conda-forge has it"
done

scratch=$(mktemp -d)
cluster=$scratch/cluster
trap clean_up EXIT
trap 'exit 130' INT
trap 'exit 143' TERM
chmod 711 "$scratch"
cd "$scratch"
unset TEAMLORE_URL TEAMLORE_TOKEN TEAMLORE_DATABASE_URL TEAMLORE_PUBLIC_URL "${!PG@}" "${!COMPOSE_@}" "${!BACKUP@}"
export TEAMLORE_DATA_DIR=$scratch/data TEAMLORE_CONFIG_DIR=$scratch/config
# No engine is there, so nothing can reach a developer's own containers.
export DOCKER_HOST=unix://$scratch/no-engine

for part in image caddy backup start; do
  # shellcheck source=/dev/null
  source "$here/$part.sh"
done
echo "Passed in $SECONDS seconds."
