# Publishes every distribution together. docs/contributing.md has the steps before a tag.
name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  build:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: bash .ci/run
      - run: make dist
      - name: Check that every wheel has the tag's version
        run: |
          if ls dist | grep -vF -- "-${GITHUB_REF_NAME#v}-py3-"; then
            echo "These wheels are not version ${GITHUB_REF_NAME#v}." >&2
            exit 1
          fi
      - uses: actions/upload-artifact@v4
        with:
          name: dist
          path: dist/

  publish:
    needs: build
    runs-on: ubuntu-latest
    environment: release
    permissions:
      id-token: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: dist
          path: dist/
      - uses: pypa/gh-action-pypi-publish@release/v1
        with:
          # So that a release that stopped half way can be run again.
          skip-existing: true
