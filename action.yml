name: Teamlore
description: Check a pull request against the team's memories, and report the default branch to the Teamlore server.
inputs:
  url:
    description: The Teamlore server's public URL. Without it, pull requests are checked against the repository's memory files.
    default: ""
  org:
    description: The org on that server.
    default: default
  strict:
    description: With true, fail a pull request that breaks a memory which no open proposal mends.
    default: "false"
  comment:
    description: With false, write no pull-request comment.
    default: "true"
  check:
    description: With false, only set the client up for later steps.
    default: "true"
  release-url:
    description: Where the release's files are. The default is this action's own release.
    default: ""
runs:
  using: composite
  steps:
    # This comes first, because the action's repository is known only in `env`, and a nested action can replace it.
    - id: client
      name: Choose the client
      shell: bash
      env:
        ACTION_REPOSITORY: ${{ github.action_repository }}
        INPUT_URL: ${{ inputs.url }}
        INPUT_ORG: ${{ inputs.org }}
        INPUT_RELEASE_URL: ${{ inputs.release-url }}
      run: |
        version=$(sed -n 's/^version = "\(.*\)"/\1/p' "$GITHUB_ACTION_PATH/Cargo.toml" | tr -d '\r')
        # With `uses: ./` the action has no repository of its own.
        path=${ACTION_REPOSITORY:-$GITHUB_REPOSITORY}/releases/download/v$version
        named=${INPUT_RELEASE_URL:-${TEAMLORE_RELEASE_URL:-}}
        # A second line would set another variable.
        if [[ $INPUT_URL$INPUT_ORG$named == *[$'\r\n']* ]]; then
          echo "::error title=Teamlore::The inputs url, org and release-url must each be one line."
          exit 1
        fi
        key=teamlore-$version-$RUNNER_OS-$RUNNER_ARCH-$(cksum <<<"${named:-$path}" | tr ' ' -)
        printf '%s\n' "named=$named" "path=$path" "folder=$RUNNER_TEMP/teamlore-client" "key=$key" >>"$GITHUB_OUTPUT"
        printf '%s\n' "TEAMLORE_URL=${INPUT_URL:-${TEAMLORE_URL:-}}" "TEAMLORE_ORG=$INPUT_ORG" >>"$GITHUB_ENV"
        echo "$RUNNER_TEMP/teamlore-client" >>"$GITHUB_PATH"
    # Restoring and saving are separate, because actions/cache alone saves nothing if the job fails later.
    - id: cache
      uses: actions/cache/restore@v5
      with:
        path: ${{ steps.client.outputs.folder }}
        key: ${{ steps.client.outputs.key }}
    - if: steps.cache.outputs.cache-hit != 'true'
      name: Install the client
      shell: bash
      env:
        TEAMLORE_RELEASE_URL: ${{ steps.client.outputs.named }}
        RELEASE_PATH: ${{ steps.client.outputs.path }}
        TEAMLORE_INSTALL_DIR: ${{ steps.client.outputs.folder }}
      run: |
        if [[ -z $TEAMLORE_RELEASE_URL ]]; then
          # An Enterprise Server seldom has the releases of the actions that it runs.
          TEAMLORE_RELEASE_URL=$GITHUB_SERVER_URL/$RELEASE_PATH
          sums=$(curl --silent --location --max-time 30 "$TEAMLORE_RELEASE_URL/SHA256SUMS" || true)
          [[ $sums == *"  teamlore-client-"* ]] || TEAMLORE_RELEASE_URL=https://github.com/$RELEASE_PATH
        fi
        sh "$GITHUB_ACTION_PATH/packaging/install.sh"
    - if: steps.cache.outputs.cache-hit != 'true'
      uses: actions/cache/save@v5
      with:
        path: ${{ steps.client.outputs.folder }}
        key: ${{ steps.client.outputs.key }}
    - if: inputs.check != 'false'
      name: Check the memories
      shell: bash
      env:
        INPUT_STRICT: ${{ inputs.strict }}
        INPUT_COMMENT: ${{ inputs.comment }}
        GITHUB_TOKEN: ${{ github.token }}
      run: teamlore pipeline github --strict="$INPUT_STRICT" --comment="$INPUT_COMMENT"
