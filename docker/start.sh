#!/usr/bin/env bash
# Starts or upgrades Teamlore, and prints the first sign-in link.
set -euo pipefail
cd "$(dirname "$0")"
umask 077
# Only .env chooses the database. This one may be meant for a server outside Docker.
unset TEAMLORE_DATABASE_URL

usage='usage: start.sh [--reset-password] [DOMAIN]
  DOMAIN            Serve it with TLS. A bare name, such as teamlore.example.com.
  --reset-password  Give the database the password in .env, or a new one if there is none.'

fail() {
  echo "error: $*" >&2
  exit 1
}

is_set() { grep -qsE "^(export +)?$1 *= *['\"]?[^ '\"]" .env; }

# Compose would expand a $ in a secret, unless it is in single quotes.
quote_secrets() {
  local line name value reference='\$\{[A-Z_0-9]+[}:]|^\$[A-Z_]+$'
  while IFS= read -r line || [[ -n $line ]]; do
    name=${line%%=*} value=${line#*=}
    [[ $value != \"*\" ]] || value=${value:1:${#value}-2}
    # The database was made with its password as Compose reads it, so that one stays.
    if [[ $name == *TEAMLORE_* && $name != *\#* && $value == *\$* && $value != \'* && ! $value =~ $reference ]]; then
      [[ $value != *\$\$* && $value != *[\'\"\\\ ]* ]] ||
        fail "$name in docker/.env can be read in two ways. Put it in single quotes, with each \$ as the server should get it."
      line="$name='$value'"
    fi
    printf '%s\n' "$line"
  done <.env
}

# Replaces .env with what a command prints, and only when that is whole.
rewrite_settings() {
  cp -p .env .env.new
  "$@" >.env.new
  cmp -s .env.new .env || mv .env.new .env
}

# Compose says only that a container is unhealthy. Its log says why.
up() {
  docker compose up --detach --wait --no-build --no-deps "$@" && return
  docker compose logs --tail 20 "${!#}" >&2
  fail "${!#} did not start; the end of its log is above"
}

reset_password='' domain=''
for argument in "$@"; do
  case $argument in
    -h | --help) echo "$usage" && exit ;;
    --reset-password) reset_password=yes ;;
    *)
      [[ -z $domain && $argument =~ ^[[:alnum:]]+([.-]+[[:alnum:]]+)*$ ]] || fail "cannot use '$argument'"$'\n'"$usage"
      domain=$argument
      ;;
  esac
done

volumes=$(docker volume ls --quiet)
has_database=$(grep -xF "${COMPOSE_PROJECT_NAME:-teamlore}_database" <<<"$volumes" || true)
if [[ -n $has_database && -z $reset_password ]] && ! is_set POSTGRES_PASSWORD; then
  fail "this machine has a Teamlore database, but docker/.env does not have its password. Nothing was changed.
Copy docker/.env from the clone that started it, which \`docker compose ls --all\` names.
If that file is lost, run \`docker/start.sh --reset-password [DOMAIN]\`, which keeps all the data.
Before you do, \`docker inspect teamlore-teamlore-1\` shows your other settings."
fi
if [[ -n $domain ]] && is_set TEAMLORE_PUBLIC_URL && ! grep -qxF "TEAMLORE_PUBLIC_URL=https://$domain" .env; then
  fail "docker/.env has another address. To change it, set TEAMLORE_PUBLIC_URL=https://$domain and COMPOSE_PROFILES=tls there."
fi

trap 'rm -f .env.new' EXIT
touch .env
rewrite_settings quote_secrets
is_set POSTGRES_PASSWORD || echo "POSTGRES_PASSWORD=$(od -An -N24 -tx1 /dev/urandom | tr -d ' \n')" >>.env
if [[ -n $domain ]] && ! is_set TEAMLORE_PUBLIC_URL; then
  printf 'TEAMLORE_PUBLIC_URL=https://%s\nCOMPOSE_PROFILES=tls\n' "$domain" >>.env
fi
if ! is_set BACKUP_DIR; then
  # A file with no BACKUP_DIR is from a version that ignored this URL, so the data is not there.
  if [[ -n $has_database ]] && is_set TEAMLORE_DATABASE_URL; then
    rewrite_settings sed -E 's/^(export +)?TEAMLORE_DATABASE_URL/# &/' .env
    echo "Your data is in the bundled database, so TEAMLORE_DATABASE_URL is now a comment in docker/.env."
  fi
  # Outside the clone and the volumes, so that the dumps outlive both.
  mkdir -p "$HOME/teamlore-backups"
  echo "BACKUP_DIR='$HOME/teamlore-backups'" >>.env
  echo "Backups go to $HOME/teamlore-backups."
fi

services=$(docker compose config --services)
is_set SERVER_IMAGE || docker compose build teamlore

if is_set TEAMLORE_DATABASE_URL; then
  echo "The database is your own, so no backup is taken here."
  docker compose stop backup database
else
  if [[ -n $reset_password ]]; then
    up database
    # Its own socket asks for no password.
    printf '%s\n' '\getenv password POSTGRES_PASSWORD' "ALTER ROLE teamlore PASSWORD :'password';" |
      docker compose exec -T database psql --quiet --username=teamlore --dbname=postgres --set=ON_ERROR_STOP=1
  fi
  # The new server may migrate. This also proves the password before any container is replaced.
  up --no-recreate database
  docker compose run --rm --no-deps -T backup before-start </dev/null ||
    fail "no backup could be taken, so the server is as it was. If the password was refused, use the
docker/.env that started this database, or run \`docker/start.sh --reset-password\`."
  up database
fi

up teamlore
# These two read a file of this folder as they start, and Compose does not notice a change to it.
if grep -qx caddy <<<"$services"; then up --force-recreate caddy; fi
is_set TEAMLORE_DATABASE_URL || up --force-recreate backup

echo "Teamlore is running."
if link=$(docker compose exec -T teamlore teamlore admin org link default 2>&1 </dev/null); then
  printf 'To set up your sign-in, open:\n%s\n' "$link"
elif [[ $link != *"can already sign in"* ]]; then
  echo "There is no sign-in link: ${link#error: }"
fi
