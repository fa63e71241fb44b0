#!/usr/bin/env bash
# Prints the licence notices of the dependencies that a build of teamlore contains. Needs Rust and jq.
#
#   notices.sh [--no-default-features] [--target TARGET]
set -euo pipefail
cd "$(dirname "$0")/.."

built=$(cargo tree --locked --color never --package teamlore --edges normal,no-proc-macro --prefix none "$@" |
    awk '{ print $1, $2 }' | sort -u)

# Each crate's folder and heading. On Windows, paths have backslashes and jq ends its lines with a carriage return.
crates=$(cargo metadata --locked --format-version 1 | jq --raw-output --arg built "$built" '
    ($built | split("\n")) as $built
    | .packages | sort_by(.name)[] | select(.source and ("\(.name) v\(.version)" | IN($built[])))
    | [(.manifest_path | gsub("\\\\"; "/") | rtrimstr("/Cargo.toml")), "\(.name) \(.version)",
        "Licence: \(.license // "see below")", "Authors: \(.authors | select(. != []) | join(", "))", "Source: \(.repository // empty)"]
    | join("\t")' | tr -d '\r')

cat <<'TEXT'
Teamlore contains the software below. These notices are for that software, and are not a licence for Teamlore.
Each crate's source is published, unchanged, under its name and version in Rust's package registry.
A text is given once. Where a crate ships none, the standard text of its licence applies, with its authors as
the copyright holders. That text is given here for another crate.

Besides the crates:
- Rust's standard library. Copyright The Rust Project Developers. MIT OR Apache-2.0.
TEXT
[[ $* != *-musl* ]] || echo "- musl. Copyright Rich Felker, et al. MIT."
[[ $built != *utoipa-swagger-ui* ]] || echo "- Swagger UI. Copyright 2020-2021 SmartBear Software Inc. Apache-2.0."

# The search goes below a crate's top folder for the C libraries and data that some of them bundle.
while IFS=$'\t' read -r folder heading; do
    printf 'crate\t%s\t%s\n' "$folder" "$heading"
    (cd "$folder" && find . -type f) |
        awk '{ path = tolower($0) }
            path ~ /\/(licen[cs]e|unlicense|copying|copyright|notice)/ && path !~ /\.(rs|py)$|\/(tests?|test_data|assets)\// {
                print "file\t" substr($0, 3)
            }' | LC_ALL=C sort
done <<<"$crates" | awk -F '\t' '
    $1 == "crate" {
        folder = $2
        crate = $3
        print "\n======== " crate
        for (field = 4; field <= NF; field++) print $field
        next
    }
    {
        text = ""
        while ((getline line < (folder "/" $2)) > 0) text = text line "\n"
        close(folder "/" $2)
        words = text
        gsub(/[ \t\r\n]/, "", words)
        if (words in first) {
            print "\n-------- " $2 ": the same as " first[words]
        } else {
            first[words] = $2 " of " crate
            printf "\n-------- %s\n\n%s", $2, text
        }
    }'
