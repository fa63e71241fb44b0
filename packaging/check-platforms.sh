#!/usr/bin/env bash
# Type-checks the client for Windows and macOS, on any system. Needs Rust's standard library for each:
#
#   rustup target add x86_64-pc-windows-msvc aarch64-apple-darwin
set -euo pipefail
cd "$(dirname "$0")/.."

# A check links nothing, so the C of SQLite and AWS-LC, which needs each platform's SDK, is not compiled.
# SQLite's build script is told that the library is installed. AWS-LC's is overridden by its `links` name.
export LIBSQLITE3_SYS_USE_PKG_CONFIG=1 SQLITE3_LIB_DIR=/nonexistent
aws_lc=$(cargo pkgid --locked aws-lc-sys)
aws_lc=${aws_lc##*@}
# What that script would set. After an upgrade of aws-lc-sys, look for `emit_rustc_cfg` in it.
aws_lc_cfg="['universal', 'aws_lc_has_native_private_seed']"

options=()
for target in x86_64-pc-windows-msvc aarch64-apple-darwin; do
    override=target.$target.aws_lc_${aws_lc//./_}
    options+=(--target "$target" --config "$override.rustc-cfg=$aws_lc_cfg" --config "$override.include=''")
done
cargo check --locked --package teamlore --no-default-features "${options[@]}" "$@"
