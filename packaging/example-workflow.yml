# A workflow that uses every input of this repository's action, so that actionlint checks them against action.yml.
# In another repository, `uses` is OWNER/teamlore@TAG.
name: CI
on:
  pull_request:
  push:
    branches: [main]
permissions:
  contents: read
  id-token: write
  pull-requests: write
jobs:
  test:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
      - uses: ./
        with:
          url: https://teamlore.example.com
          org: default
          strict: false
          comment: true
          check: true
          release-url: ${{ vars.TEAMLORE_RELEASE_URL }}
      - run: make test 2>&1 | tee "$RUNNER_TEMP/test.log"
        shell: bash
      - if: failure()
        run: teamlore failures report "$RUNNER_TEMP/test.log"
