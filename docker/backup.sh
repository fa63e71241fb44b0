#!/usr/bin/env bash
# Usage: backup.sh schedule | now | list | restore FILE [--yes]
# Keeps dumps in the working folder. The PG* variables say where the database is.
set -euo pipefail
shopt -s nullglob
umask 077

sql() { psql --no-psqlrc --quiet --dbname=postgres --command "$1"; }

# A dump gets its name only when it is whole.
dump() {
  local file
  file=$1-$(date -u +%Y%m%dT%H%M%S).dump
  pg_dump --format=custom --file="$file.partial" teamlore || { rm -f "$file.partial"; return 1; }
  mv "$file.partial" "$file" && echo "$file"
}

# By the newest dump's age, so that restarts neither skip a backup nor push old ones out.
schedule() {
  while true; do
    if [[ -z $(find . -name 'scheduled-*.dump' -mmin "-$((BACKUP_HOURS * 60))") ]] && dump scheduled; then
      printf '%s\n' scheduled-*.dump | head -n "-$((BACKUPS_KEPT > 0 ? BACKUPS_KEPT : 1))" | xargs --no-run-if-empty rm
    fi
    sleep 300
  done
}

# Into a database of its own, which replaces the old one only when it is whole.
restore() {
  pg_restore --list "$1" | grep memory_versions >/dev/null || { echo "error: $1 is not a backup of a Teamlore database" >&2; exit 1; }
  if [[ ${2:-} != --yes ]]; then
    read -rp "This replaces every org. Stop the server first. Type restore to go on: " answer
    [[ $answer == restore ]]
  fi
  dump before-restore
  sql 'DROP DATABASE IF EXISTS restored'
  sql 'DROP DATABASE IF EXISTS replaced'
  sql 'CREATE DATABASE restored TEMPLATE template0'
  pg_restore --dbname=restored --single-transaction --no-owner --no-privileges "$1"
  psql --no-psqlrc --quiet --dbname=restored --command 'VACUUM ANALYZE'
  sql 'ALTER DATABASE teamlore RENAME TO replaced; ALTER DATABASE restored RENAME TO teamlore'
  sql 'DROP DATABASE replaced'
  echo Restored.
}

case ${1:-} in
  schedule) schedule ;;
  now) dump manual ;;
  list) ls -lhtr ;;
  restore) restore "${2:?name a file}" "${3:-}" ;;
  *) echo "usage: backup.sh schedule | now | list | restore FILE [--yes]" >&2 && exit 2 ;;
esac
