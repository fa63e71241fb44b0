set dotenv-load
set positional-arguments

target := env("CARGO_TARGET_DIR", "target")

# List the recipes.
default:
    @just --list

# Run the server, with the settings in .env.
serve *arguments:
    cargo run --release -- serve "$@"

# Run the Rust tests.
test *arguments:
    cargo test --workspace "$@"

# Check formatting, lints and types in every language, and the dependencies.
lint: lint-scripts lint-dependencies lint-rust

# Check the crates' licences and sources against deny.toml. Needs cargo-deny.
lint-dependencies:
    cargo deny --locked --workspace check licenses sources bans

# Check the Rust code, also of the client-only build.
lint-rust:
    cargo fmt --all --check
    cargo clippy --locked --workspace --all-targets -- -D warnings
    cargo clippy --locked --package teamlore --no-default-features -- -D warnings

# Check the TypeScript, JavaScript, Python, shell, workflows and alert rules. Needs biome, ruff, shellcheck, actionlint, promtool, Node and Python.
lint-scripts:
    biome lint --error-on-warnings $(git ls-files '*.ts' '*.js')
    ruff check --no-cache $(git ls-files '*.py')
    ruff format --no-cache --check $(git ls-files '*.py')
    shellcheck .ci/run $(git ls-files '*.sh')
    actionlint
    actionlint packaging/example-workflow.yml
    promtool check rules packaging/alerts.yml
    tests/clients/type-check.sh

# Type-check the client for Windows and macOS. Needs `rustup target add x86_64-pc-windows-msvc aarch64-apple-darwin`.
platforms:
    packaging/check-platforms.sh

# Refresh the offline data that lets the checked SQL compile without a database.
sqlx:
    cargo run --package teamlore-sql-check -- refresh

# Run the official MCP clients and the conformance suite. Needs Chromium, PgBouncer, and Node 22 and Python 3.10 or newer.
clients:
    cargo build --workspace
    tests/clients/run.sh "{{ target }}/debug/teamlore"

# Run Claude Code, Codex, Copilot CLI, Gemini CLI and OpenCode against a scripted model. Needs Linux, iproute2, and Node 22 or newer.
agents:
    cargo build --workspace
    tests/agents/run.sh "{{ target }}/debug/teamlore"

# Run the commands that the README, the tutorial and the pages on the API show. Needs jq, Node 22 and Python 3.11 or newer.
docs:
    cargo build --workspace
    tests/docs/run.sh "{{ target }}/debug/teamlore"

# Check the files in docker/, with no container engine. Needs caddy, docker-compose, jq and Python.
docker:
    cargo build --workspace
    tests/docker/run.sh "{{ target }}/debug/teamlore"

# Run a benchmark. `just bench --help` lists them.
bench +arguments:
    cargo build --release --workspace
    "{{ target }}/release/teamlore-bench" "$@"

# Accept changes to the OpenAPI document and the MCP tool list.
snapshots:
    INSTA_UPDATE=always cargo test --workspace

# Send generated requests for every operation. Needs schemathesis.
schemathesis *options:
    cargo build --release
    tests/schemathesis.sh "{{ target }}/release/teamlore" "$@"

# Feed the parsers mutated copies of the files in these folders.
fuzz seconds="120" *folders="docs tests/data":
    cargo run --release --package teamlore-bench -- fuzz --seconds {{ seconds }} {{ folders }}

# Make a release's files for this Linux machine in dist/. Needs jq, maturin, npm and pip.
dist url=("file://" + justfile_directory() + "/dist"):
    packaging/pack.sh client linux-x64
    packaging/pack.sh server linux-x64
    packaging/pack.sh finish "{{ url }}"
