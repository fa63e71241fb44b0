#!/usr/bin/env bash
# What action.yml and gitlab-ci.yml run. Needs git, curl, jq and Bash 3.2 or newer.
#
#   pipeline.sh github-setup  Chooses the client's release, and sets the environment for later steps.
#   pipeline.sh github        Checks a pull request, or reports the default branch.
#   pipeline.sh gitlab        The same for GitLab.
set -euo pipefail

readonly MARKER='<!-- teamlore check -->'
readonly PAGE_ITEMS=100
# These leave some room under GitHub's 65,536 characters for a comment, and its 1 MiB for a summary.
readonly COMMENT_BYTES=64000 SUMMARY_BYTES=1000000

mode=${1:-}
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# Takes notice, warning or error, and a message.
say() {
    if [[ $mode == gitlab ]]; then
        echo "$1: $2"
    else
        echo "::$1 title=Teamlore::$2"
        # GitHub drops the annotation if the client has already made ten.
        printf '\n> %s\n' "$2" >>"$GITHUB_STEP_SUMMARY"
    fi
}

fail() {
    say error "$1"
    exit 1
}

skip() {
    say "$@"
    exit 0
}

# Prints a report in about $2 bytes at most. It drops whole lines, from the end.
shortened() {
    LC_ALL=C awk -v room="$2" '
        { room -= length($0) + 1; if (room >= 0) print; else if (/[^ ]/) dropped++ }
        END { if (dropped) printf "\n%d more lines did not fit. The job has them all.\n", dropped }
    ' "$1"
}

# Calls GitHub or GitLab, with the token in $scratch/headers. Takes a method, a URL and curl's options.
api() {
    local retries=2
    # A comment may have been made although its reply was lost.
    if [[ $1 == POST ]]; then retries=0; fi
    curl --fail --silent --show-error --max-time 30 --retry "$retries" --output "$scratch/reply" \
        --header "@$scratch/headers" --header 'Content-Type: application/json' --request "$@"
}

# Prints the id of the first comment at the URL $1 that has the marker and is by $2. Anyone can copy the marker.
own_comment() {
    local page=1 id
    while :; do
        api GET "$1?per_page=$PAGE_ITEMS&page=$page" || return
        id=$(jq -j --arg author "$2" --arg marker "$MARKER" \
            'first(.[] | select((.user.login // .author.username) == $author and (.body // "" | startswith($marker)))).id' \
            "$scratch/reply") || return
        if [[ -n $id || $(jq -j length "$scratch/reply") -lt $PAGE_ITEMS ]]; then break; fi
        page=$((page + 1))
    done
    echo "$id"
}

# Takes the comments' URL, our name there, and the method and the URL, less its id, that edit a comment.
keep_comment() {
    local id
    id=$(own_comment "$1" "$2") || return
    { echo "$MARKER" && shortened "$scratch/report" "$COMMENT_BYTES"; } | jq -Rs '{body: .}' >"$scratch/comment" || return
    if [[ -n $id ]]; then
        api "$3" "$4/$id" --data-binary "@$scratch/comment"
    elif grep -q '^### ' "$scratch/report"; then
        api POST "$1" --data-binary "@$scratch/comment"
    fi
}

# Runs `teamlore check` into $scratch/report. The client prints nothing there if the server is down.
check() {
    teamlore check "$@" >"$scratch/report"
    [[ -s $scratch/report ]] || skip warning "The server did not answer, so nothing was checked."
}

# Checks the change since $1, prints it in the format $2, and sets `verdict` to what the job should exit with.
check_change() {
    local options=(--base "$1" --format "$2")
    case ${TEAMLORE_STRICT:-false} in
    true) options+=(--strict) ;;
    false) ;;
    *) fail "The input strict must be true or false." ;;
    esac
    check --base "$1" --format markdown
    verdict=0
    teamlore check "${options[@]}" || verdict=$?
}

is_shallow() { [[ $(git rev-parse --is-shallow-repository) == true ]]; }

event() { jq -j "$1 // empty" "$GITHUB_EVENT_PATH"; }

# The second try is for a checkout with `persist-credentials: false`.
github_fetch() {
    local fetch=(git fetch --quiet --no-tags --no-recurse-submodules "$@") login
    export GIT_TERMINAL_PROMPT=0
    "${fetch[@]}" 2>/dev/null && return
    login=$(printf 'x-access-token:%s' "${TEAMLORE_GITHUB_TOKEN:?}" | base64 | tr -d '\r\n')
    local index=${GIT_CONFIG_COUNT:-0}
    (
        export GIT_CONFIG_COUNT=$((index + 1)) "GIT_CONFIG_KEY_$index=http.$GITHUB_SERVER_URL/.extraheader" \
            "GIT_CONFIG_VALUE_$index=Authorization: Basic $login"
        "${fetch[@]}"
    )
}

# Prints what a pull request is compared with, after fetching what the checkout lacks.
github_base() {
    local head base=refs/remotes/origin/$GITHUB_BASE_REF
    head=$(git rev-parse HEAD)
    local refspec=+refs/heads/$GITHUB_BASE_REF:$base
    if [[ $head == "$GITHUB_SHA" && $head != "$(event .pull_request.head.sha)" ]]; then
        # This is GitHub's trial merge, whose first parent is the base branch.
        base=HEAD^1
        git rev-parse --quiet --verify "$base" >/dev/null || github_fetch --depth=2 origin "$head" || return
    elif is_shallow; then
        github_fetch --unshallow origin "$head" "$refspec" || return
    else
        git rev-parse --quiet --verify "$base" >/dev/null || github_fetch origin "$refspec" || return
    fi
    echo "$base"
}

github_setup() {
    local version release folder=$RUNNER_TEMP/teamlore-client
    version=$(sed -n 's/^version = "\(.*\)"/\1/p' "$GITHUB_ACTION_PATH/Cargo.toml" | tr -d '\r')
    # With `uses: ./` the action has no repository of its own.
    release=$GITHUB_SERVER_URL/${ACTION_REPOSITORY:-$GITHUB_REPOSITORY}/releases/download/v$version
    release=${INPUT_RELEASE_URL:-${TEAMLORE_RELEASE_URL:-$release}}
    # A second line would set another variable.
    [[ $INPUT_URL$INPUT_ORG$release != *[$'\r\n']* ]] || fail "The inputs url, org and release-url must each be one line."
    printf '%s\n' "release=$release" "folder=$folder" \
        "key=teamlore-$version-$RUNNER_OS-$RUNNER_ARCH-$(git hash-object --stdin <<<"$release")" >>"$GITHUB_OUTPUT"
    printf '%s\n' "TEAMLORE_URL=${INPUT_URL:-${TEAMLORE_URL:-}}" "TEAMLORE_ORG=$INPUT_ORG" >>"$GITHUB_ENV"
    echo "$folder" >>"$GITHUB_PATH"
}

has_memory_files() { [[ -d .teamlore/memory ]]; }

# A job that cannot sign in, or has no server, is checked against the repository's memory files.
github_ready() {
    if [[ -z ${TEAMLORE_URL:-} ]] && has_memory_files; then
        unset TEAMLORE_TOKEN
    elif [[ -n ${TEAMLORE_TOKEN:-}${ACTIONS_ID_TOKEN_REQUEST_URL:-} ]]; then
        [[ -n ${TEAMLORE_URL:-} ]] || fail "Set the input url to the Teamlore server's address."
    elif [[ $GITHUB_ACTOR == 'dependabot[bot]' || $(event '(.pull_request | .head.repo.id != .base.repo.id)') == true ]]; then
        has_memory_files || skip notice "Nothing was checked, because GitHub gives no ID token to a fork's or Dependabot's pull request."
        # Its token cannot comment either.
        TEAMLORE_COMMENT=false
    else
        fail "This job cannot sign in. Add 'id-token: write' to its permissions."
    fi
    git rev-parse --quiet --verify HEAD >/dev/null || fail "There is no git checkout here. Run actions/checkout first."
}

github() {
    command -v jq >/dev/null || fail "This action needs jq."
    if [[ $GITHUB_EVENT_NAME == pull_request ]]; then
        local base issues=$GITHUB_API_URL/repos/$GITHUB_REPOSITORY/issues
        github_ready
        base=$(github_base) || fail "The base branch could not be fetched. Give actions/checkout 'fetch-depth: 0'."
        check_change "$base" github
        shortened "$scratch/report" "$SUMMARY_BYTES" >>"$GITHUB_STEP_SUMMARY"
        if [[ $TEAMLORE_COMMENT != false ]]; then
            echo "Authorization: Bearer $TEAMLORE_GITHUB_TOKEN" >"$scratch/headers"
            keep_comment "$issues/$(event .pull_request.number)/comments" 'github-actions[bot]' PATCH "$issues/comments" ||
                say warning "The comment could not be written. It needs 'pull-requests: write' in the job's permissions."
        fi
        exit "$verdict"
    elif [[ $GITHUB_EVENT_NAME == push && $GITHUB_REF == "refs/heads/$(event .repository.default_branch)" ]]; then
        github_ready
        if is_shallow; then
            github_fetch --unshallow origin "$(git rev-parse HEAD)" ||
                say warning "The history could not be fetched, so renamed files may be missed."
        fi
        check --report
        cat "$scratch/report"
        # Indented, the text is not read as Markdown.
        sed 's/^/    /' "$scratch/report" >"$scratch/indented"
        { echo && shortened "$scratch/indented" "$SUMMARY_BYTES"; } >>"$GITHUB_STEP_SUMMARY"
    else
        echo "This is neither a pull request nor a push to the default branch, so there is nothing to check."
    fi
}

gitlab_note() {
    local author notes=$CI_API_V4_URL/projects/$CI_MERGE_REQUEST_PROJECT_ID/merge_requests/$CI_MERGE_REQUEST_IID/notes
    echo "PRIVATE-TOKEN: $TEAMLORE_GITLAB_TOKEN" >"$scratch/headers"
    api GET "$CI_API_V4_URL/user" && author=$(jq -j .username "$scratch/reply") && keep_comment "$notes" "$author" PUT "$notes"
}

gitlab() {
    if [[ -n ${CI_MERGE_REQUEST_IID:-} ]]; then
        if [[ $CI_MERGE_REQUEST_SOURCE_PROJECT_ID != "$CI_MERGE_REQUEST_PROJECT_ID" ]]; then
            has_memory_files || skip notice "Nothing was checked, because the ID token of a fork's merge request names the fork."
            unset TEAMLORE_TOKEN
        fi
        # The first is set only for merged results, where HEAD also holds the target's newer commits.
        check_change "${CI_MERGE_REQUEST_TARGET_BRANCH_SHA:-$CI_MERGE_REQUEST_DIFF_BASE_SHA}" text
        if [[ -z ${TEAMLORE_GITLAB_TOKEN:-} ]]; then
            say notice "To get this as a note on the merge request, set TEAMLORE_GITLAB_TOKEN."
        else
            gitlab_note || say warning "The note could not be written. TEAMLORE_GITLAB_TOKEN needs the api scope."
        fi
        exit "$verdict"
    elif [[ ${CI_COMMIT_BRANCH:-} == "$CI_DEFAULT_BRANCH" ]]; then
        check --report
        cat "$scratch/report"
    fi
}

case $mode in
github-setup) github_setup ;;
github) github ;;
gitlab) gitlab ;;
*)
    echo "error: The first argument is github-setup, github or gitlab." >&2
    exit 2
    ;;
esac
