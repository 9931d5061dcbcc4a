name: release

on:
  push:
    tags: ["v*"]

permissions:
  contents: write

jobs:
  release:
    runs-on: ubuntu-latest
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # with the tags, which give the version
          persist-credentials: false
      - uses: actions/setup-go@v5
        with:
          go-version-file: go.mod
          cache: false
      - name: Build
        run: .ci/release
      - name: Try the Linux build
        run: |
          tar -xzf dist/stretto_*_linux_amd64.tar.gz -C "$RUNNER_TEMP"
          "$RUNNER_TEMP/stretto" version
          "$RUNNER_TEMP/stretto" demo
      - name: Draft the release
        run: gh release create "$GITHUB_REF_NAME" dist/* --draft --verify-tag --notes-file CHANGELOG.md
        env:
          GH_TOKEN: ${{ github.token }}
