# A tag makes a draft release. Nothing is uploaded to npm, PyPI or an image registry.
name: Release
on:
  push:
    tags: ["v*"]
permissions:
  contents: read
defaults:
  run:
    shell: bash
jobs:
  tag:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
      - run: packaging/pack.sh tag "$GITHUB_REF_NAME"
  # pack.sh starts what it builds, so each runner has its target's processor.
  client:
    needs: tag
    strategy:
      matrix:
        include:
          # The Linux clients are static, so one wheel serves both glibc and musl.
          - platform: linux-x64
            os: ubuntu-24.04
            target: x86_64-unknown-linux-musl
            options: --compatibility manylinux2014 musllinux_1_1
          - platform: linux-arm64
            os: ubuntu-24.04-arm
            target: aarch64-unknown-linux-musl
            options: --compatibility manylinux2014 musllinux_1_1
          - { platform: darwin-arm64, os: macos-latest, target: aarch64-apple-darwin }
          - { platform: darwin-x64, os: macos-15-intel, target: x86_64-apple-darwin }
          - { platform: win32-x64, os: windows-latest, target: x86_64-pc-windows-msvc }
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/checkout@v5
      - run: rustup update stable --no-self-update && rustup target add ${{ matrix.target }} && pipx install maturin
      - if: runner.os == 'Linux'
        run: |
          sudo apt-get update && sudo apt-get install --yes musl-tools
          echo "TARGET_CC=musl-gcc" >>"$GITHUB_ENV"
      - run: packaging/pack.sh client ${{ matrix.platform }} ${{ matrix.target }} ${{ matrix.options }}
      - uses: actions/upload-artifact@v7
        with:
          name: client-${{ matrix.platform }}
          path: dist/*
  server:
    needs: tag
    runs-on: ubuntu-24.04
    # The server runs on this glibc or a newer one.
    container: rust:1.95-bookworm
    steps:
      - uses: actions/checkout@v5
      - run: apt-get update && apt-get install --yes --no-install-recommends jq
      - run: packaging/pack.sh server linux-x64
      - uses: actions/upload-artifact@v7
        with:
          name: server
          path: dist/*
  image:
    needs: tag
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
      - run: |
          docker build --file docker/Dockerfile --tag "teamlore:$GITHUB_REF_NAME" .
          test "$(docker run --rm "teamlore:$GITHUB_REF_NAME" --version)" = "teamlore ${GITHUB_REF_NAME#v}"
          docker save "teamlore:$GITHUB_REF_NAME" | gzip >teamlore-image-linux-x64.tar.gz
      - uses: actions/upload-artifact@v7
        with:
          name: image
          path: teamlore-image-linux-x64.tar.gz
  release:
    needs: [client, server, image]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v5
      - uses: actions/download-artifact@v8
        with:
          path: dist
          merge-multiple: true
      - run: |
          packaging/pack.sh finish "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY/releases/download/$GITHUB_REF_NAME"
          gh release create "$GITHUB_REF_NAME" dist/* --draft --generate-notes
        env:
          GH_TOKEN: ${{ github.token }}
