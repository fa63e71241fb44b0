#!/usr/bin/env bash
# Runs the commands and programs in the manual against a teamlore binary, and compares their output with the pages.
# Needs node (22.18 or newer), npm, python3 (3.11 or newer), git, curl and jq.
set -euo pipefail

# shellcheck source=tests/clients/server.sh
source "$(dirname "$0")/../clients/server.sh"

need python3 git curl jq
cd "$(dirname "$0")/../.."
pages=(README.md docs/tutorial.md docs/api.md)

step "Install"
# The pages' home folders are made inside this one, so Node finds the packages from there.
work=$scratch/work
mkdir "$work" "$scratch/bin"
cp tests/docs/{package.json,package-lock.json,.npmrc} "$work"
(cd "$work" && npm ci --ignore-scripts --no-audit --no-fund --loglevel=error)
python3 -m venv "$scratch/venv"
"$scratch/venv/bin/python" -m pip install --quiet --disable-pip-version-check --no-compile \
  --requirement tests/docs/requirements.txt
ln -s "$binary" "$scratch/bin/teamlore"
export PATH=$scratch/bin:$scratch/venv/bin:$PATH npm_config_offline=true npm_config_update_notifier=false

# Each page starts from a new server, as its reader does.
for page in "${pages[@]}"; do
  step "$page"
  start_server
  TMPDIR=$work python3 tests/docs/tutorial.py "$page" "$(server_url)"
  stop_server
  rm -rf "$TEAMLORE_DATA_DIR" "$TEAMLORE_CONFIG_DIR"
done

step "All checks passed"
