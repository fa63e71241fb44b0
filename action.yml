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
      run: bash "$GITHUB_ACTION_PATH/packaging/pipeline.sh" github-setup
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
        TEAMLORE_RELEASE_URL: ${{ steps.client.outputs.release }}
        TEAMLORE_INSTALL_DIR: ${{ steps.client.outputs.folder }}
      run: sh "$GITHUB_ACTION_PATH/packaging/install.sh"
    - if: steps.cache.outputs.cache-hit != 'true'
      uses: actions/cache/save@v5
      with:
        path: ${{ steps.client.outputs.folder }}
        key: ${{ steps.client.outputs.key }}
    - if: inputs.check != 'false'
      name: Check the memories
      shell: bash
      env:
        TEAMLORE_STRICT: ${{ inputs.strict }}
        TEAMLORE_COMMENT: ${{ inputs.comment }}
        TEAMLORE_GITHUB_TOKEN: ${{ github.token }}
      run: bash "$GITHUB_ACTION_PATH/packaging/pipeline.sh" github
