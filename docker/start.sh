#!/usr/bin/env bash
# Usage: start.sh [DOMAIN]
# Starts Teamlore, with TLS for DOMAIN if one is given, and prints the first sign-in link.
set -euo pipefail
cd "$(dirname "$0")"

if [[ ! -e .env ]]; then
  (
    umask 077
    echo "POSTGRES_PASSWORD=$(od -An -N24 -tx1 /dev/urandom | tr -d ' \n')" >.env
    [[ $# -eq 0 ]] || printf 'TEAMLORE_PUBLIC_URL=https://%s\nCOMPOSE_PROFILES=tls\n' "$1" >>.env
  )
elif [[ $# -gt 0 ]] && ! grep -qxF "TEAMLORE_PUBLIC_URL=https://$1" .env; then
  echo "error: .env exists; set TEAMLORE_PUBLIC_URL=https://$1 and COMPOSE_PROFILES=tls in it" >&2
  exit 1
fi

docker compose up --build --detach --wait
echo "Teamlore is running. If you have not set up your sign-in yet, open:"
docker compose exec -T teamlore teamlore admin org link default || true
