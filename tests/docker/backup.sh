# shellcheck shell=bash disable=SC2154
# Sourced by run.sh. Leaves PostgreSQL running, with a server's tables in the database teamlore.

# The server has installed these programs. Only the database postgres lets one in without a password,
# where the image lets in whoever comes by its socket.
PATH=$("$binary" admin fetch-models --json | jq -r .folder)/postgresql-18/bin:$PATH
mkdir "$cluster" dumps earlier
((EUID != 0)) || chown nobody "$cluster" dumps
succeeds unprivileged initdb --username=teamlore --encoding=UTF8 --locale=C --no-sync "$cluster/data"
printf 'local postgres all trust\nlocal all all scram-sha-256\n' >"$cluster/data/pg_hba.conf"
succeeds unprivileged pg_ctl start --pgdata "$cluster/data" --log "$cluster/log" -o "-k $cluster -c listen_addresses= -c fsync=off"

export PGHOST=$cluster PGUSER=teamlore PGPASSWORD=first BACKUP_HOURS=24 BACKUPS_KEPT=2
sql() { psql --no-psqlrc --quiet --no-align --tuples-only --dbname="${2:-teamlore}" --command "$1"; }
sql "ALTER ROLE teamlore PASSWORD 'first'" postgres
sql 'CREATE DATABASE teamlore' postgres
database=(--database-url "postgres://teamlore@localhost/teamlore?host=$cluster")

backup=(env --chdir=dumps --default-signal=INT "EARLIER_DUMPS=$scratch/earlier" bash "$root/docker/backup.sh")
count() { find dumps -name "$1" | wc -l; }

start_schedule() {
  "${backup[@]}" schedule >backup.log 2>&1 &
  schedule=$!
}

stops_on() {
  local asked=$SECONDS
  kill "-$1" "$schedule"
  wait "$schedule" || true
  ((SECONDS - asked < 3)) || fail "the schedule was slow to stop on SIG$1"
}

step "Bad settings fail at once"
for command in schedule check before-start; do
  BACKUP_HOURS=24h refuses "${backup[@]}" "$command"
  says 'BACKUP_HOURS (24h)'
done
BACKUPS_KEPT=0 refuses "${backup[@]}" schedule

step "The first dump follows the server's tables, and makes the service healthy"
succeeds "${backup[@]}" before-start
start_schedule
refuses "${backup[@]}" check
equal "$(count '*.dump')" 0
export TEAMLORE_DATA_DIR=$scratch/first-machine
start_server 0 "${database[@]}"
succeeds "$binary" remember "The first memory is about lighthouses."
stop_server
within 10 "${backup[@]}" check
stops_on INT
equal "$(stat -c '%a %u' dumps/scheduled-*.dump)" "600 $(stat -c %u dumps)"

step "A dump records its time, if there is a table for it"
sql 'SET client_min_messages = warning; DROP TABLE IF EXISTS backups_taken'
succeeds "${backup[@]}" now
good=$output
sql 'CREATE TABLE backups_taken (taken_at timestamptz)'
is_recorded() { [[ $(sql "SELECT count(*), bool_and(taken_at > now() - interval '1 hour') FROM backups_taken") == '1|t' ]]; }
start_schedule
within 10 is_recorded
stops_on TERM
equal "$(count 'scheduled-*')" 1
sql "UPDATE backups_taken SET taken_at = '2000-01-01'"
succeeds "${backup[@]}" before-start
succeeds is_recorded

step "Old dumps are unhealthy, failures delete none, and a stop during a dump leaves no part of it"
touch --date='26 hours ago' dumps/* dumps/scheduled-2000010{1,2}T000000.dump
refuses "${backup[@]}" check
PGPASSWORD=wrong refuses "${backup[@]}" now
PGPASSWORD=wrong refuses "${backup[@]}" before-start
sql 'BEGIN; LOCK memory_versions; SELECT pg_sleep(30)' >/dev/null 2>&1 &
has_session() { [[ -n $(sql "SELECT 1 FROM pg_stat_activity WHERE wait_event = '$1'") ]]; }
within 10 has_session PgSleep
start_schedule
within 10 has_session relation
stops_on TERM
succeeds sql "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE wait_event = 'PgSleep'"
equal "$(count '*.partial') $(count 'scheduled-*')" '0 3'

step "The schedule keeps BACKUPS_KEPT dumps, and moves those of the earlier volume"
mv "dumps/$good" earlier/
echo other >"dumps/$good"
start_schedule
within 10 test ! -e dumps/scheduled-20000101T000000.dump
stops_on INT
equal "$(count 'scheduled-*') $(ls earlier) $(cat "dumps/$good.~1~")" '2  other'
succeeds "${backup[@]}" check

step "A restore replaces the database only with a whole dump"
sql 'CREATE TABLE later ()'
has_later() { sql "SELECT to_regclass('later') IS NOT NULL" "${1:-}"; }
head --bytes=-2000 "dumps/$good" >dumps/cut.dump
refuses "${backup[@]}" restore cut.dump --yes
refuses "${backup[@]}" restore missing.dump --yes
refuses "${backup[@]}" restore "$good" <<<no
equal "$(has_later)" t
succeeds "${backup[@]}" restore "$scratch/dumps/$good" <<<restore
says before-restore-
equal "$(has_later)" f

step "A restore works when the database cannot be dumped, and keeps it"
sql 'CREATE TABLE later AS SELECT 1 AS number'
table_file=$(sql "SELECT pg_relation_filepath('later')")
sql CHECKPOINT
rm "$cluster/data/$table_file"
refuses "${backup[@]}" now
succeeds "${backup[@]}" restore "$good" --yes
says 'kept under the name damaged_'
equal "$(has_later) $(has_later "$(sql "SELECT datname FROM pg_database WHERE datname LIKE 'damaged%'")")" 'f t'

step "A restore works when the database is gone, and the server reads the result"
sql 'DROP DATABASE teamlore' postgres
succeeds "${backup[@]}" restore "$good" --yes
start_server 0 "${database[@]}"
succeeds "$binary" recall lighthouses
says 'The first memory'
stop_server
unset PGPASSWORD BACKUP_HOURS BACKUPS_KEPT
