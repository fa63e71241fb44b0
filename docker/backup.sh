#!/usr/bin/env bash
# Usage: backup.sh schedule | now | list | restore FILE [--yes]
# Keeps dumps in the working folder. The PG* variables say where the database is.
set -euo pipefail
shopt -s nullglob
umask 077

fail() {
  echo "error: $*" >&2
  exit 1
}

sql() { psql --no-psqlrc --quiet --dbname=postgres --command "$1"; }

is_teamlore() { pg_restore --list "$1" | grep memory_versions >/dev/null; }

# A dump gets its name only when it is whole.
dump() {
  local file
  file=$1-$(date -u +%Y%m%dT%H%M%S).dump
  pg_dump --format=custom --file="$file.partial" teamlore || { rm -f "$file.partial"; return 1; }
  mv "$file.partial" "$file" && echo "$file"
}

# By the newest dump's age, so that restarts neither skip a backup nor push old ones out.
schedule() {
  local file
  [[ "$BACKUP_HOURS $BACKUPS_KEPT" =~ ^[1-9][0-9]*\ [1-9][0-9]*$ ]] || fail "BACKUP_HOURS and BACKUPS_KEPT must be whole numbers, from 1"
  while true; do
    if [[ -z $(find . -name 'scheduled-*.dump' -mmin "-$((BACKUP_HOURS * 60))") ]] && file=$(dump scheduled); then
      # The server may not have made its tables yet.
      if is_teamlore "$file"; then echo "$file"; else rm "$file"; fi
      printf '%s\n' scheduled-*.dump | head -n "-$BACKUPS_KEPT" | xargs --no-run-if-empty rm
    fi
    sleep 300
  done
}

# Into a database of its own, which replaces the old one only when it is whole.
restore() {
  is_teamlore "$1" || fail "$1 is not a backup of a Teamlore database"
  if [[ ${2:-} != --yes ]]; then
    read -rp "This replaces every org. Stop the server first. Type restore to go on: " answer
    [[ $answer == restore ]]
  fi
  dump before-restore
  sql 'DROP DATABASE IF EXISTS restored'
  sql 'DROP DATABASE IF EXISTS replaced'
  trap "sql 'DROP DATABASE restored'" EXIT
  sql 'CREATE DATABASE restored TEMPLATE template0'
  pg_restore --dbname=restored --single-transaction --no-owner --no-privileges "$1"
  psql --no-psqlrc --quiet --dbname=restored --command 'VACUUM ANALYZE'
  sql 'ALTER DATABASE teamlore RENAME TO replaced; ALTER DATABASE restored RENAME TO teamlore'
  trap - EXIT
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
