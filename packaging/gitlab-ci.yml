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
    image:
      description: The job's image. Any but Alpine must have curl and git.
      default: alpine:3
---
# A job that extends this is signed in. It sets no `before_script` or `cache`, which would replace the project's defaults.
.teamlore:
  id_tokens:
    TEAMLORE_TOKEN:
      aud: $[[ inputs.url ]]/orgs/$[[ inputs.org ]]
  variables:
    TEAMLORE_URL: $[[ inputs.url ]]
    TEAMLORE_ORG: $[[ inputs.org ]]
    TEAMLORE_RELEASE_URL: $[[ inputs.release-url ]]

# `!reference [.teamlore-install, script]` puts `teamlore` on a job's PATH. Its image needs curl and git.
.teamlore-install:
  script:
    # GitLab caches only what is inside the checkout, so the folder hides itself from git.
    - &install |
      export TEAMLORE_INSTALL_DIR="$CI_PROJECT_DIR/.teamlore-client"
      export PATH="$TEAMLORE_INSTALL_DIR:$PATH"
      teamlore_wanted="$TEAMLORE_RELEASE_URL $(uname -sm)"
      if [ "$(cat "$TEAMLORE_INSTALL_DIR/installed" 2>/dev/null)" != "$teamlore_wanted" ]; then
        rm -rf "$TEAMLORE_INSTALL_DIR"
        mkdir "$TEAMLORE_INSTALL_DIR"
        echo '*' >"$TEAMLORE_INSTALL_DIR/.gitignore"
        curl --fail --silent --show-error --location --retry 3 \
          --output "$TEAMLORE_INSTALL_DIR/install.sh" "${TEAMLORE_RELEASE_URL%/}/install.sh" || exit
        sh "$TEAMLORE_INSTALL_DIR/install.sh" || exit
        echo "$teamlore_wanted" >"$TEAMLORE_INSTALL_DIR/installed"
      fi

teamlore:
  extends: .teamlore
  # GitLab makes no pipeline whose only jobs are in `.post`. So this job joins the pipelines that the project's own jobs
  # start, and can never make a green one that lacks the tests.
  stage: .post
  needs: []
  image: $[[ inputs.image ]]
  inherit:
    default: [tags, retry, timeout, interruptible]
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
    - if: $CI_PIPELINE_SOURCE == "push" && $CI_COMMIT_BRANCH
  variables:
    GIT_DEPTH: "0"
    # The prefix keeps the value a string, which a variable must be.
    TEAMLORE_STRICT: --strict=$[[ inputs.strict ]]
  cache:
    key: teamlore-client
    paths: [.teamlore-client]
    when: always
  script:
    - if [ -f /etc/alpine-release ]; then apk add --quiet --no-cache curl git; fi
    - *install
    - teamlore pipeline gitlab "$TEAMLORE_STRICT"
