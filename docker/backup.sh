#!/usr/bin/env bash
# Usage: backup.sh schedule | check | before-start | now | list | restore FILE [--yes]
# Keeps dumps in the working folder. The PG* variables say where the database is.
set -euo pipefail
shopt -s nullglob
umask 077

fail() {
  echo "error: $*" >&2
  exit 1
}

# Bash holds a signal until a command in the foreground ends, but not while it waits.
interruptible() {
  "$@" &
  wait $!
}

partial=''
stop() {
  jobs -p | xargs --no-run-if-empty kill 2>/dev/null || true
  rm -f "$partial"
  exit "$1"
}
trap 'stop 130' INT
trap 'stop 143' TERM

sql() { psql --no-psqlrc --quiet --no-align --tuples-only --dbname="$1" --command "$2"; }

has_table() { sql teamlore "SELECT to_regclass('$1') IS NOT NULL"; }

is_teamlore() { pg_restore --list "$1" | grep memory_versions >/dev/null; }

# The server reads the time of the last backup from this table, which an older one does not have.
record() { [[ $(has_table backups_taken) != t ]] || sql teamlore "$1" || true; }

check_settings() {
  [[ "$BACKUP_HOURS $BACKUPS_KEPT" =~ ^[1-9][0-9]*\ [1-9][0-9]*$ ]] ||
    fail "BACKUP_HOURS ($BACKUP_HOURS) and BACKUPS_KEPT ($BACKUPS_KEPT) must be whole numbers, from 1"
}

# Prints the time of the newest automatic dump, if it is younger than so many hours.
newest_within() {
  find . -maxdepth 1 \( -name 'scheduled-*.dump' -o -name 'before-start-*.dump' \) -mmin "-$(($1 * 60))" -printf '%T@\n' |
    sort -n | tail -n 1 | grep .
}

# A dump gets its name only when it is whole. The folder's owner gets it, to copy it without root.
finish() {
  chown --reference=. "$partial" 2>/dev/null || true
  sync "$partial" && mv --backup=numbered "$partial" "$1"
}

dump() {
  local file
  file=$1-$(date -u +%Y%m%dT%H%M%S).dump
  partial=$file.partial
  if ! { interruptible pg_dump --format=custom --file="$partial" teamlore && finish "$file"; }; then
    rm -f "$partial"
    return 1
  fi
  record 'DELETE FROM backups_taken; INSERT INTO backups_taken VALUES (now())'
  echo "$file"
}

prune() { printf '%s\n' "$1"-*.dump | head -n "-$BACKUPS_KEPT" | xargs --no-run-if-empty rm; }

# Earlier versions kept dumps in a volume, which `docker compose down --volumes` deletes.
move_earlier_dumps() {
  local file
  [[ -n ${EARLIER_DUMPS:-} ]] || return 0
  for file in "$EARLIER_DUMPS"/*; do
    [[ -f $file && $file != *.partial ]] || continue
    partial=${file##*/}.partial
    cp --preserve=timestamps "$file" "$partial"
    finish "${file##*/}"
    rm "$file"
  done
}

before_start() {
  local has_data
  check_settings
  move_earlier_dumps
  has_data=$(has_table memory_versions)
  [[ $has_data == t ]] || return 0
  dump before-start
  prune before-start
}

# By the newest dump's age, so that restarts neither skip a backup nor push old ones out.
schedule() {
  local taken
  check_settings
  move_earlier_dumps
  while true; do
    # The server may not have made its tables yet.
    until [[ $(has_table memory_versions) == t ]]; do interruptible sleep 2; done
    if taken=$(newest_within "$BACKUP_HOURS"); then
      # The table may be newer than the dump.
      record "INSERT INTO backups_taken SELECT to_timestamp($taken) WHERE NOT EXISTS (SELECT FROM backups_taken)"
    elif dump scheduled; then
      prune scheduled
    fi
    interruptible sleep 300
  done
}

# The extra hour is for the dump that is due to finish.
check() {
  check_settings
  newest_within $((BACKUP_HOURS + 1)) >/dev/null || fail "no backup was taken in the last $BACKUP_HOURS hours"
}

# Into a database of its own, which replaces the old one only when it is whole.
restore() {
  local answer exists old=replaced set_aside=''
  [[ -f $1 ]] || fail "$1 is not in the backup folder"
  is_teamlore "$1" || fail "$1 is not a backup of a Teamlore database"
  if [[ $2 != --yes ]]; then
    read -rp "This replaces every org. Stop the server first. Type restore to go on: " answer || true
    [[ $answer == restore ]] || fail "nothing was restored"
  fi
  exists=$(sql postgres "SELECT 1 FROM pg_database WHERE datname = 'teamlore'")
  if [[ -n $exists ]]; then
    # What cannot be dumped may still be the only copy of the latest writes, so it is kept.
    dump before-restore || old=damaged_$(date -u +%Y%m%d_%H%M%S)
    set_aside="ALTER DATABASE teamlore RENAME TO $old;"
  fi
  sql postgres 'DROP DATABASE IF EXISTS restored'
  sql postgres 'DROP DATABASE IF EXISTS replaced'
  trap "sql postgres 'DROP DATABASE restored WITH (FORCE)'" EXIT
  sql postgres 'CREATE DATABASE restored TEMPLATE template0'
  interruptible pg_restore --dbname=restored --single-transaction --no-owner --no-privileges "$1"
  sql restored 'VACUUM ANALYZE'
  sql postgres "$set_aside ALTER DATABASE restored RENAME TO teamlore"
  trap - EXIT
  sql postgres 'DROP DATABASE IF EXISTS replaced'
  [[ $old == replaced ]] || echo "The database could not be dumped first, so it is kept under the name $old."
  echo "Restored. If this is a new machine, start the server and renew its key files:"
  echo "  docker compose exec teamlore teamlore admin org key default --replace-files"
}

export PGOPTIONS='-c client_min_messages=warning'
case ${1:-} in
  schedule) schedule ;;
  check) check ;;
  before-start) before_start ;;
  now) dump manual ;;
  list) ls -lhtr ;;
  restore) restore "$(basename "${2:?name a file}")" "${3:-}" ;;
  *) echo "usage: backup.sh schedule | check | before-start | now | list | restore FILE [--yes]" >&2 && exit 2 ;;
esac
