#!/usr/bin/env bash
# Installs the pinned Node packages into node_modules here, and the Python ones into the given folder.
set -euo pipefail

mkdir -p "${1:?usage: $0 FOLDER_FOR_PYTHON}"
venv=$(realpath "$1")
cd "$(dirname "$0")"
npm ci --ignore-scripts --no-audit --no-fund --loglevel=error
python3 -m venv "$venv"
"$venv/bin/python" -m pip install --quiet --disable-pip-version-check --requirement requirements.txt
