# A tag such as v0.2.0 drafts a release with the packages of each platform. Nothing goes to a registry.
name: release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  packages:
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm, macos-15-intel, macos-15]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@v2
        if: runner.os == 'Linux'
      - run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
      - run: make dist
      - name: Install the wheel, and route with it
        run: |
          python3 -m venv "$RUNNER_TEMP/trial"
          "$RUNNER_TEMP/trial/bin/pip" install dist/*.whl
          cd "$RUNNER_TEMP/trial"
          bin/pointsman init
          bin/pointsman test
      - uses: actions/upload-artifact@v4
        with:
          name: packages-${{ matrix.runner }}
          path: dist

  image:
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: docker build -f deploy/Dockerfile -t pointsman .
      - name: Route with no network
        run: docker run --network none -v "$PWD:/etc/pointsman:ro" pointsman route hello --listen 127.0.0.1:8080
      - name: Save the image
        run: |
          mkdir dist && cd dist
          name="pointsman-image-$(uname -m)"
          docker save pointsman | gzip >"$name.tar.gz"
          sha256sum "$name.tar.gz" >"$name.sha256"
      - uses: actions/upload-artifact@v4
        with:
          name: image-${{ matrix.runner }}
          path: dist

  draft:
    if: github.ref_type == 'tag'
    needs: [packages, image]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v5
        with:
          path: dist
          merge-multiple: true
      - run: gh release create "$GITHUB_REF_NAME" dist/* --draft --generate-notes --repo "$GITHUB_REPOSITORY"
        env:
          GH_TOKEN: ${{ github.token }}
