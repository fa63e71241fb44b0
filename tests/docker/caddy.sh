# shellcheck shell=bash disable=SC2154
# Sourced by run.sh. The server runs on its managed PostgreSQL here.

step "Caddy serves REST, MCP and the event stream, with Strict-Transport-Security"
free_port() { python3 -c 'import socket; s = socket.socket(); s.bind(("127.0.0.1", 0)); print(s.getsockname()[1])'; }
http_port=$(free_port) https_port=$(free_port) server_port=$(free_port)
# Caddy signs for names under localhost by itself.
url=https://teamlore.localhost:$https_port
start_server "$server_port" --public-url "$url"

export XDG_CONFIG_HOME=$scratch/caddy XDG_DATA_HOME=$scratch/caddy
HTTP_PORT=$http_port HTTPS_PORT=$https_port TEAMLORE_PUBLIC_URL="$url, https://localhost" \
  caddy adapt --config "$root/docker/Caddyfile" 2>adapt.log |
  jq --arg server "127.0.0.1:$server_port" '
    (.. | select(.dial? == "teamlore:7411").dial) = $server
    | .apps.http.servers[].listen[] |= "127.0.0.1" + .' >caddy.json
succeeds caddy fmt "$root/docker/Caddyfile"
succeeds caddy validate --config caddy.json
caddy run --config caddy.json >caddy.log 2>&1 &
caddy=$!

# An array, so that a request in the background is curl's own process.
request=(curl --silent --show-error --include --max-time 20 --noproxy '*'
  --cacert caddy/caddy/pki/authorities/local/root.crt --resolve "teamlore.localhost:$https_port:127.0.0.1"
  --header "Authorization: Bearer $(cat data/owner.key)" --header 'Content-Type: application/json')
within 20 "${request[@]}" --fail "$url/readyz"
succeeds "${request[@]}" "$url/readyz"
says 'strict-transport-security: max-age=31536000'
within 20 "${request[@]}" --fail "https://localhost:$https_port/readyz"
succeeds "${request[@]}" "https://localhost:$https_port/readyz"
omits strict-transport-security

succeeds "${request[@]}" "$url/mcp" --header 'Accept: application/json, text/event-stream' \
  --data '{"jsonrpc": "2.0", "id": 1, "method": "tools/list"}'
says '"recall"'

"${request[@]}" --no-buffer "$url/v1/events/stream" >stream.log 2>&1 &
stream=$!
within 10 grep text/event-stream stream.log
succeeds "${request[@]}" --fail "$url/v1/memories" --data '{"content": "Staging needs its migrations first."}'
within 10 grep '^data:.*memory\.' stream.log
kill "$stream"

step "While the server is down, Caddy logs no address and no header"
stop_server
succeeds "${request[@]}" "$url/join/hidden-token?q=hidden-search" --referer "$url/join/hidden-referer"
says ' 502'
within 5 grep '"status":502' caddy.log
succeeds cat caddy.log
omits hidden-
kill "$caddy"
