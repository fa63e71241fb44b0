#!/usr/bin/env bash
# Makes a release's files in dist/. Needs Rust, jq, maturin, npm and pip.
#
#   pack.sh tag TAG                                     Fails unless the tag names the workspace's version.
#   pack.sh client PLATFORM [TARGET [MATURIN OPTION…]]  The client as a wheel, an archive and an npm package.
#   pack.sh server PLATFORM                             The server as an archive.
#   pack.sh finish URL                                  What all platforms share, for a release that will be at URL.
#
# A PLATFORM is named as Node names it, such as linux-x64, and a TARGET as Rust does.
# Each file's program is installed and started, so a platform's files are made on that platform.
set -euo pipefail
cd "$(dirname "$0")/.."

mkdir -p dist
dist=$PWD/dist
scratch=$(mktemp -d)
notices=THIRD-PARTY-NOTICES.txt
trap 'rm -rf "$scratch" "packaging/$notices"' EXIT
version=$(sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml | tr -d '\r')

fail() {
    echo "error: $1" >&2
    exit 1
}

starts() {
    local said
    said=$("$@" --version) || fail "\`$*\` does not start."
    [[ ${said%$'\r'} == "teamlore $version" ]] || fail "\`$*\` says that it is $said, not $version."
}

archive() {
    cp -R README.md CHANGELOG.md docs "$scratch"
    (cd "$scratch" && tar -czf - "$2" README.md CHANGELOG.md "$notices" docs) >"$dist/$1.tar.gz"
    mkdir "$scratch/from-archive"
    (cd "$scratch/from-archive" && tar -xzf -) <"$dist/$1.tar.gz"
    starts "$scratch/from-archive/$2"
}

# Packs the scratch folder for npm. The arguments are package.json's fields, as `npm pkg set` takes them.
npm_package() (
    cd "$scratch"
    echo '{}' >package.json
    npm pkg set version="$version" description="The client of Teamlore, a shared memory for a team and its AI agents" "$@"
    npm pack --silent --pack-destination "$dist"
)

case "${1:-}" in
tag)
    [[ $2 == "v$version" ]] || fail "The tag is $2, but the version in Cargo.toml needs v$version."
    ;;
client)
    platform=$2
    program=teamlore
    if [[ $platform == win32-* ]]; then program=teamlore.exe; fi
    packaging/notices.sh --no-default-features ${3:+--target "$3"} >"$scratch/$notices"
    # maturin takes licence files only from beside pyproject.toml.
    cp "$scratch/$notices" packaging
    (cd packaging && maturin build --profile client --out "$scratch/wheel" ${3:+--target "$3"} "${@:4}")
    # The program is taken out of the wheel, so that all three hold the same one.
    python3 -m zipfile --extract "$scratch"/wheel/*.whl "$scratch/unpacked"
    install -m 755 "$scratch"/unpacked/*.data/scripts/"$program" "$scratch/$program"
    python3 -m pip install --quiet --disable-pip-version-check --no-index --target "$scratch/from-wheel" "$scratch"/wheel/*.whl
    starts "$scratch"/from-wheel/*/"$program"
    mv "$scratch"/wheel/*.whl "$dist"

    npm_package name="teamlore-$platform" "os[0]=${platform%-*}" "cpu[0]=${platform#*-}" "files[0]=$program" "files[1]=$notices"
    mkdir "$scratch/from-npm"
    cp packaging/npm/teamlore.js "$scratch/from-npm"
    npm install --offline --no-audit --no-fund --loglevel=error --prefix "$scratch/from-npm" "$dist/teamlore-$platform-$version.tgz"
    starts node "$scratch/from-npm/teamlore.js"

    archive "teamlore-client-$platform" "$program"
    ;;
server)
    cargo build --release --locked
    cp "${CARGO_TARGET_DIR:-target}/release/teamlore" "$scratch"
    packaging/notices.sh >"$scratch/$notices"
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
    cp packaging/gitlab-ci.yml "$dist"
    (cd "$dist" && sha256sum ./*.sh gitlab-ci.yml teamlore* >SHA256SUMS)
    ;;
*)
    echo "error: The first argument is tag, client, server or finish." >&2
    exit 2
    ;;
esac
