name: test

on: [push, pull_request]

permissions:
  contents: read

jobs:
  linux:
    runs-on: ubuntu-latest
    # Hosted runners lack the vcan module, so scripts/with-vcan boots a guest from Debian's packages.
    # The image also provides Python 3.13, which the oracle needs.
    container:
      image: python:3.13-bookworm
      options: --init --cap-add=SYS_PTRACE --tmpfs /dev/shm:exec,size=2g
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v7
      - run: bash .ci/run

  portable:
    strategy:
      fail-fast: false
      matrix:
        system: [windows-latest, macos-latest]
    runs-on: ${{ matrix.system }}
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.13"
      - run: pip install "tox>=4.22"
      - run: tox run -e portable
