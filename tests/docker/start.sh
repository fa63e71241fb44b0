# shellcheck shell=bash disable=SC2154,SC2016
# Sourced by run.sh, after backup.sh.

mkdir bin home clone
ln -s "$here/scripted-docker.sh" bin/docker
cp "$root"/docker/{start.sh,backup.sh,compose.yaml,Caddyfile} clone/
export CALLS=$scratch/calls VOLUMES=teamlore_database

start() {
  : >"$CALLS"
  HOME=$scratch/home PATH=$scratch/bin:$PATH clone/start.sh "$@"
}
# The services that the last start brought up, and its build and backup, in order.
steps() { awk '$2 == "build" { print $2 } $2 == "up" || $2 == "run" { print $NF }' "$CALLS" | xargs; }
config() { (cd clone && docker-compose --profile tls config --format json) | jq -r "$1"; }
# Compose prints each $ twice.
server_gets() { config ".services.teamlore.environment.$1" | sed 's/\$\$/$/g'; }
settings() { printf '%s\n' POSTGRES_PASSWORD=first "BACKUP_DIR=$scratch/dumps" "$@" >clone/.env; }

step "start.sh changes nothing for a bad argument, with no engine, or with a database and no .env"
succeeds start --help
says usage:
for argument in https://x --domain 'a b' ''; do VOLUMES='' refuses start "$argument"; done
(unset VOLUMES && refuses start)
refuses start
says --reset-password
equal "$(cat "$CALLS")" 'volume ls --quiet'
[[ ! -e clone/.env ]] || fail "start.sh wrote .env"

step "A wrong password replaces no container"
settings POSTGRES_PASSWORD=wrong
refuses start
says 'password authentication failed'
equal "$(steps)" 'build database before-start'
succeeds grep -e '--no-recreate database' "$CALLS"

step "An upgrade takes a backup first, and stays on the database that has the data"
printf 'POSTGRES_PASSWORD=first\nTEAMLORE_DATABASE_URL=postgres://unused/teamlore' >clone/.env
refuses config .
SIGNS_IN=yes succeeds start
omits error
omits sign
equal "$(steps)" 'build database before-start database teamlore backup'
equal "$(server_gets TEAMLORE_DATABASE_URL)" postgres://teamlore@database/teamlore
succeeds pg_restore --list home/teamlore-backups/before-start-*.dump

step "A failed start shows the service's own error"
settings BACKUP_HOURS=24h
refuses start
says 'BACKUP_HOURS (24h)'
settings
for service in teamlore backup; do
  UNHEALTHY=$service refuses start
  says "the log of $service"
  omits running
done

step "Settings: a database of one's own, a release's image, ports, and a \$ in a secret"
settings 'TEAMLORE_DATABASE_URL=postgres://me:a$b@own/teamlore' SERVER_IMAGE=teamlore:v1 SERVER_PORT=8000 HTTPS_PORT=8443 \
  'TEAMLORE_CHAT_KEY="$x$y"' "TEAMLORE_RERANK_KEY='a\$\$b'" 'TEAMLORE_EMBEDDING_KEY=${POSTGRES_PASSWORD}' 'TEAMLORE_OIDC_NAME="A b"'
succeeds start
equal "$(steps)" teamlore
equal "$(server_gets TEAMLORE_DATABASE_URL)" 'postgres://me:a$b@own/teamlore'
equal "$(server_gets TEAMLORE_CHAT_KEY) $(server_gets TEAMLORE_RERANK_KEY)" '$x$y a$$b'
equal "$(server_gets TEAMLORE_EMBEDDING_KEY) $(server_gets TEAMLORE_OIDC_NAME)" 'first A b'
equal "$(server_gets TEAMLORE_PUBLIC_URL) $(config .services.teamlore.image)" 'http://localhost:8000 teamlore:v1'
equal "$(config '[.services[].ports[]?.published] | sort | join(" ")')" '80 8000 8443'
settings 'TEAMLORE_CHAT_KEY=pa$$word'
refuses start
says 'single quotes'
equal "$(tail -n 1 clone/.env) $(steps)" 'TEAMLORE_CHAT_KEY=pa$$word '

step "--reset-password gets back in after .env is lost"
rm clone/.env
TEAMLORE_DATABASE_URL=postgres://elsewhere/teamlore succeeds start --reset-password
says before-start-
PGPASSWORD=first refuses sql 'SELECT 1'

step "A first start with a domain"
rm clone/.env
sql 'DROP DATABASE teamlore' postgres
sql 'CREATE DATABASE teamlore' postgres
# The option does here what the database's image does on an empty volume.
VOLUMES='' succeeds start --reset-password teamlore.example.com
says /join/token
succeeds start teamlore.example.com
equal "$(steps)" 'build database before-start database teamlore caddy backup'
refuses start other.example.com
equal "$(stat -c %a clone/.env home/teamlore-backups | xargs)" '600 700'
equal "$(config .services.caddy.environment.TEAMLORE_PUBLIC_URL)" https://teamlore.example.com

step "The volumes keep their names, dumps are outside them, and logs rotate"
equal "$(config '[.volumes[].name] | sort | join(" ")')" 'teamlore_backups teamlore_certificates teamlore_data teamlore_database'
equal "$(config '.services.backup.volumes[] | select(.target == "/backups") | "\(.type) \(.source)"')" "bind $scratch/home/teamlore-backups"
equal "$(config '[.services[].logging.options["max-size"]] | all')" true
equal "$(config '.services.database.ports')" null
