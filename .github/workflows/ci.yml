name: CI
on:
  push:
    branches: [main]
  pull_request:
permissions:
  contents: read
concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}
defaults:
  run:
    shell: bash
jobs:
  checks:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    container:
      image: rust:1.95-bookworm
      # The agents' tests make namespaces, and the servers that tests stop must be reaped.
      options: --privileged --init
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@v3
        with:
          init-shell: none
      - run: |
          # In a container the checkout belongs to another user.
          git config --system --add safe.directory "$GITHUB_WORKSPACE"
          rustup component add clippy rustfmt
          apt-get update && apt-get install --yes --no-install-recommends python3-venv
      - run: .ci/run
  platforms:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    container: rust:1.95-bookworm
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: rustup target add x86_64-pc-windows-msvc aarch64-apple-darwin
      - run: packaging/check-platforms.sh
