# shellcheck shell=bash
# Sourced by the checks that need a real server. Takes the path of a teamlore binary, and makes a scratch folder.

# The first start on a machine downloads PostgreSQL and a model.
readonly START_SECONDS=600

fail() {
  echo "error: $*" >&2
  exit 1
}

step() { printf '\n== %s\n' "$*"; }

# Node strips types without being asked only from 22.18.
run_ts() { node --experimental-strip-types --disable-warning=ExperimentalWarning "$@"; }

need() {
  for tool in "$@"; do
    command -v "$tool" >/dev/null || fail "$tool is not on PATH"
  done
}

start_server() {
  rm -f "$TEAMLORE_DATA_DIR/server.url"
  "$binary" serve --listen 127.0.0.1:0 >"$scratch/server.log" 2>&1 &
  server_pid=$!
  local deadline=$((SECONDS + START_SECONDS))
  # The server writes this file last, after the keys.
  until [[ -s $TEAMLORE_DATA_DIR/server.url ]]; do
    kill -0 "$server_pid" 2>/dev/null || fail "the server stopped before it was ready"
    ((SECONDS < deadline)) || fail "the server was not ready after $START_SECONDS seconds"
    sleep 0.2
  done
}

server_url() { cat "$TEAMLORE_DATA_DIR/server.url"; }

stop_server() { kill -TERM "$server_pid" 2>/dev/null && wait "$server_pid" && server_pid=; }

clean_up() {
  local status=$?
  if [[ -n $server_pid ]]; then
    stop_server || status=1
    if ((status != 0)); then
      step "Failed. The server's log"
      grep -v '"status":[234]' "$scratch/server.log" || true
    fi
  fi
  rm -rf "$scratch"
  exit "$status"
}

[[ $# -eq 1 && -f $1 && -x $1 ]] || fail "usage: $0 PATH_TO_TEAMLORE"
binary=$(realpath "$1")
need node npm
run_ts --eval '' 2>/dev/null || fail "Node 22.6 or newer is needed, not $(node --version)"

server_pid=
scratch=$(mktemp -d)
trap clean_up EXIT
trap 'exit 130' INT
trap 'exit 143' TERM
# Under root, PostgreSQL runs as another user, who must be able to reach the data folder.
chmod 711 "$scratch"
unset TEAMLORE_URL TEAMLORE_TOKEN TEAMLORE_DATABASE_URL TEAMLORE_PUBLIC_URL
export TEAMLORE_DATA_DIR=$scratch/data TEAMLORE_CONFIG_DIR=$scratch/config
