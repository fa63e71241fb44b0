#!/bin/sh
# Installs the Teamlore client from a release, after checking it against the release's SHA256SUMS.
#
#   TEAMLORE_RELEASE_URL  Where the release's files are. A release's own copy of this script knows.
#   TEAMLORE_INSTALL_DIR  Where the program goes. The default is ~/.local/bin.
set -eu

release=${TEAMLORE_RELEASE_URL:-}
folder=${TEAMLORE_INSTALL_DIR:-$HOME/.local/bin}

fail() {
    echo "error: $1" >&2
    exit 1
}

[ -n "$release" ] || fail "Set TEAMLORE_RELEASE_URL to the address of a release's files."

program=teamlore
case "$(uname -s) $(uname -m)" in
"Linux x86_64") platform=linux-x64 ;;
"Linux aarch64") platform=linux-arm64 ;;
"Darwin x86_64") platform=darwin-x64 ;;
"Darwin arm64") platform=darwin-arm64 ;;
MINGW*x86_64 | MSYS*x86_64) platform=win32-x64 program=teamlore.exe ;;
*) fail "No client is built for $(uname -s) on $(uname -m). Build one with cargo install." ;;
esac
archive="teamlore-client-$platform.tar.gz"

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
for file in "$archive" SHA256SUMS; do
    curl --fail --silent --show-error --location --retry 3 --output "$scratch/$file" "${release%/}/$file" ||
        fail "${release%/}/$file could not be downloaded."
done

# macOS has shasum where Linux has sha256sum.
if command -v sha256sum >/dev/null; then
    sum=$(sha256sum <"$scratch/$archive")
else
    sum=$(shasum -a 256 <"$scratch/$archive")
fi
grep -qxF "${sum%% *}  $archive" "$scratch/SHA256SUMS" || fail "$archive does not match its checksum, so nothing was installed."

tar -xzf "$scratch/$archive" -C "$scratch" "$program"
mkdir -p "$folder"
install -m 755 "$scratch/$program" "$folder/$program"
echo "Installed $("$folder/$program" --version) in $folder."
case ":$PATH:" in
*":$folder:"*) ;;
*) echo "Add that folder to your PATH." ;;
esac
