name: Release
on:
  push:
    tags: ["v*"]
permissions:
  contents: read
jobs:
  build:
    strategy:
      matrix:
        include:
          - { os: ubuntu-24.04, flavour: server }
          - { os: ubuntu-24.04, flavour: client }
          - { os: macos-latest, flavour: client }
          - { os: windows-latest, flavour: client }
    runs-on: ${{ matrix.os }}
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v5
      - run: rustup update stable --no-self-update && cargo install --locked just
      - run: just dist ${{ matrix.flavour }}
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.os }}-${{ matrix.flavour }}
          path: dist/*.tar.gz
  publish:
    needs: build
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v5
        with:
          merge-multiple: true
      - run: sha256sum ./*.tar.gz > SHA256SUMS && gh release create "$GITHUB_REF_NAME" ./*.tar.gz SHA256SUMS --generate-notes
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
