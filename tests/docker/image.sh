# shellcheck shell=bash disable=SC2154
# Sourced by run.sh.

step "The build's context has every file that the code embeds"
allowed=$(sed -n 's/^!//p' "$root/.dockerignore")
while IFS=: read -r file call; do
  embedded=$(realpath --relative-to="$root" "$(dirname "$file")/${call#*\"}")
  grep -qxF -e "$embedded" -e "${embedded%%/*}" <<<"$allowed" || fail ".dockerignore leaves out $embedded"
done < <(grep -rEo --include='*.rs' '(include_str|include_bytes|include)!\("\.\./[^"]+' "$root/crates")

step "The licence notices can be written from the build's context alone"
mkdir context
# shellcheck disable=SC2086
(cd "$root" && cp -R --parents $allowed "$scratch/context")
context/packaging/notices.sh >notices.txt || fail "notices.sh failed"
succeeds grep -e '^========' -e '^-------- aws-lc/' notices.txt
says '======== sqlx '
says '-------- aws-lc/LICENSE'
omits '======== teamlore'
omits '======== insta '

step "Git ignores settings and dumps"
for file in docker/.env docker/.env.new docker/backups/a.dump docker/a.dump backups/a.dump a.dump; do
  succeeds git -C "$root" check-ignore "$file"
done
