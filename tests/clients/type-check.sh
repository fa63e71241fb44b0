#!/usr/bin/env bash
# Type-checks the repository's TypeScript, JavaScript and Python against the pinned packages.
set -euo pipefail
cd "$(dirname "$0")"

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
./install.sh "$scratch/venv"

node_modules/.bin/tsc --noEmit
node_modules/.bin/tsc --project ../agents
node_modules/.bin/tsc --project ../../crates/console
"$scratch/venv/bin/python" -m mypy --strict --cache-dir "$scratch/mypy" ./*.py ../data/formats/write.py ../docs/tutorial.py
# mem0 and its embedder are installed only for the benchmark.
"$scratch/venv/bin/python" -m mypy --strict --cache-dir "$scratch/mypy" --ignore-missing-imports ../../crates/bench/src/load/mem0_peer.py
