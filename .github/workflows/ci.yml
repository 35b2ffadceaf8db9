name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  ci:
    runs-on: ubuntu-24.04
    timeout-minutes: 40
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # `make test-upgrade` builds the release from history.
      - uses: actions/setup-go@v5
        with:
          go-version-file: go.mod
      # Ubuntu keeps user namespaces, which bubblewrap needs, from programs that have no AppArmor profile.
      - run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: .ci/run
