#!/usr/bin/env bash
# Makes a release's files in dist/. Needs Rust, maturin and npm.
#
#   pack.sh client PLATFORM [MATURIN OPTION…]  The client as a wheel, an archive and an npm package.
#   pack.sh server PLATFORM                    The server as an archive.
#   pack.sh finish URL                         What all platforms share, for a release that will be at URL.
#
# A PLATFORM is named as Node names it, such as linux-x64.
set -euo pipefail
cd "$(dirname "$0")/.."

mkdir -p dist
dist=$PWD/dist
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
version=$(sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml | tr -d '\r')

archive() {
    cp -R README.md CHANGELOG.md docs "$scratch"
    (cd "$scratch" && tar -czf - "$2" README.md CHANGELOG.md docs) >"$dist/$1.tar.gz"
}

# Packs the scratch folder for npm. The arguments are package.json's fields, as `npm pkg set` takes them.
npm_package() (
    cd "$scratch"
    echo '{}' >package.json
    npm pkg set version="$version" description="The client of Teamlore, a shared memory for a team and its AI agents" "$@"
    npm pack --silent --pack-destination "$dist"
)

case "${1:-}" in
client)
    platform=$2
    program=teamlore
    if [[ $platform == win32-* ]]; then program=teamlore.exe; fi
    (cd packaging && maturin build --profile client --out "$scratch/wheel" "${@:3}")
    # The program is taken out of the wheel, so that all three hold the same one.
    python3 -m zipfile --extract "$scratch"/wheel/*.whl "$scratch/unpacked"
    install -m 755 "$scratch"/unpacked/*.data/scripts/"$program" "$scratch/$program"
    mv "$scratch"/wheel/*.whl "$dist"
    npm_package name="teamlore-$platform" "os[0]=${platform%-*}" "cpu[0]=${platform#*-}" "files[0]=$program"
    archive "teamlore-client-$platform" "$program"
    ;;
server)
    cargo build --release --locked
    cp "${CARGO_TARGET_DIR:-target}/release/teamlore" "$scratch"
    archive "teamlore-server-$2" teamlore
    ;;
finish)
    dependencies=()
    for file in "$dist"/teamlore-client-*.tar.gz; do
        platform=${file##*/teamlore-client-}
        dependencies+=("optionalDependencies.teamlore-${platform%.tar.gz}=$version")
    done
    cp packaging/npm/teamlore.js "$scratch"
    npm_package name=teamlore bin.teamlore=teamlore.js "${dependencies[@]}"
    script=$(<packaging/install.sh)
    printf '%s\n' "${script/TEAMLORE_RELEASE_URL:-/TEAMLORE_RELEASE_URL:-$2}" >"$dist/install.sh"
    cp packaging/pipeline.sh packaging/gitlab-ci.yml "$dist"
    (cd "$dist" && sha256sum ./*.sh gitlab-ci.yml teamlore* >SHA256SUMS)
    ;;
*)
    echo "error: The first argument is client, server or finish." >&2
    exit 2
    ;;
esac
