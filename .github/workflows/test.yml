name: test

on: [push, pull_request]

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    # Hosted runners lack the vcan module, so scripts/with-vcan boots a guest from Debian's packages.
    # The image also provides Python 3.13, which the oracle needs.
    container:
      image: python:3.13-bookworm
      options: --init --cap-add=SYS_PTRACE --tmpfs /dev/shm:exec,size=2g
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - run: bash .ci/run
