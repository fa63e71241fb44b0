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

# Check formatting and lints, also of the client-only build.
lint:
    cargo fmt --all --check
    cargo clippy --workspace --all-targets -- -D warnings
    cargo clippy --package teamlore --no-default-features -- -D warnings

# Run the official MCP clients and the conformance suite. Needs Chromium, and Node 22 and Python 3.10 or newer.
clients:
    cargo build --workspace
    tests/clients/run.sh "{{ target }}/debug/teamlore"

# Measure retrieval on folders in the BEIR layout.
quality +folders:
    cargo run --release --package teamlore-bench -- quality "$@"

# Accept changes to the OpenAPI document and the MCP tool list.
snapshots:
    INSTA_UPDATE=always cargo test --workspace
