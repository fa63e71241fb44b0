# Include this in a project's .gitlab-ci.yml. docs/pipelines.md has an example.
spec:
  inputs:
    url:
      description: The Teamlore server's public URL, with no slash at its end.
      regex: ^https?://.*[^/]$
    org:
      description: The org on that server.
      default: default
    release-url:
      description: Where the release's files are.
    strict:
      description: Fail a merge request that breaks a memory which no open proposal mends.
      type: boolean
      default: false
    stage:
      description: The job's stage.
      default: test
    image:
      description: The job's image. Any but Alpine must have bash, curl, git and jq.
      default: alpine:3
---
# A job that extends this has `teamlore` on its PATH, signed in. Its image needs curl and git.
.teamlore:
  id_tokens:
    TEAMLORE_TOKEN:
      aud: $[[ inputs.url ]]/orgs/$[[ inputs.org ]]
  variables:
    TEAMLORE_URL: $[[ inputs.url ]]
    TEAMLORE_ORG: $[[ inputs.org ]]
    TEAMLORE_RELEASE_URL: $[[ inputs.release-url ]]
  cache:
    key: teamlore-client
    paths: [.teamlore-client]
    when: always
  before_script:
    # GitLab caches only what is inside the checkout, so the folder hides itself from git.
    - &install |
      export TEAMLORE_INSTALL_DIR="$CI_PROJECT_DIR/.teamlore-client"
      export PATH="$TEAMLORE_INSTALL_DIR:$PATH"
      teamlore_wanted="$TEAMLORE_RELEASE_URL $(uname -sm)"
      if [ "$(cat "$TEAMLORE_INSTALL_DIR/installed" 2>/dev/null)" != "$teamlore_wanted" ]; then
        rm -rf "$TEAMLORE_INSTALL_DIR"
        mkdir "$TEAMLORE_INSTALL_DIR"
        echo '*' >"$TEAMLORE_INSTALL_DIR/.gitignore"
        for teamlore_script in install.sh pipeline.sh; do
          curl --fail --silent --show-error --location --retry 3 \
            --output "$TEAMLORE_INSTALL_DIR/$teamlore_script" "${TEAMLORE_RELEASE_URL%/}/$teamlore_script" || exit
        done
        sh "$TEAMLORE_INSTALL_DIR/install.sh" || exit
        echo "$teamlore_wanted" >"$TEAMLORE_INSTALL_DIR/installed"
      fi

teamlore:
  extends: .teamlore
  stage: $[[ inputs.stage ]]
  image: $[[ inputs.image ]]
  needs: []
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
    - if: $CI_PIPELINE_SOURCE == "push" && $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
  variables:
    GIT_DEPTH: "0"
    # The prefix keeps the value a string, which a variable must be.
    TEAMLORE_OPTIONS: strict=$[[ inputs.strict ]]
  before_script:
    - if [ -f /etc/alpine-release ]; then apk add --quiet --no-cache bash curl git jq; fi
    - *install
  script:
    - TEAMLORE_STRICT="${TEAMLORE_OPTIONS#strict=}" bash "$TEAMLORE_INSTALL_DIR/pipeline.sh" gitlab
