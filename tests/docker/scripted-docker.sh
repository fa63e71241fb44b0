#!/usr/bin/env bash
# Stands in for `docker`, and lists its calls in $CALLS. The real Compose reads the settings and checks the options,
# and the backup's and the database's commands run against the PostgreSQL in PGHOST.
set -euo pipefail
echo "$*" >>"$CALLS"

setting() { docker-compose config --format json | jq -r ".services.$1"; }

if [[ $1 == compose ]]; then docker-compose "$2" --help "${@:3}" >/dev/null; fi
case $* in
  'volume ls --quiet') echo "${VOLUMES?Cannot connect to the Docker daemon}" ;;
  'compose config '*) docker-compose "${@:2}" ;;
  'compose up '*) [[ ${!#} != "${UNHEALTHY:-}" ]] ;;
  'compose logs '*) echo "the log of ${!#}" ;;
  'compose build teamlore' | 'compose stop '*) ;;
  'compose run '*' backup before-start')
    mapfile -t settings < <(setting 'backup.environment | del(.PGHOST, .EARLIER_DUMPS) | to_entries[] | "\(.key)=\(.value)"')
    env --chdir="$(setting 'backup.volumes[0].source')" "${settings[@]}" bash "$PWD/backup.sh" before-start
    ;;
  'compose exec -T database psql '*) POSTGRES_PASSWORD=$(setting database.environment.POSTGRES_PASSWORD) "${@:5}" ;;
  'compose exec -T teamlore teamlore admin org link default')
    [[ -z ${SIGNS_IN:-} ]] || { echo "error: owner can already sign in." >&2 && exit 1; }
    echo http://localhost:7411/join/token
    ;;
  *) echo "the scripted docker does not know: $*" >&2 && exit 1 ;;
esac
