name: test
on:
  push:
    branches: [main]
  pull_request:
  workflow_call:
permissions:
  contents: read
jobs:
  kind:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        kubernetes: [oldest, recent]
    env:
      JOBWIRE_UNPRIVILEGED: 'true'
      JOBWIRE_KUBERNETES: ${{ matrix.kubernetes }}
    steps:
    - uses: actions/checkout@11bd71901bbe5b1630ceea73d27597364c9af683 # v4.2.2
    - uses: actions/setup-go@d35c59abb061a4a6fb18e82ac0862c26744d6ab5 # v5.5.0
      with:
        go-version-file: go.mod
    - run: make demo
    - uses: mamba-org/setup-micromamba@d7c9bd84e824b79d2af72a2d4196c7f4300d3476
      with:
        init-shell: none
    - run: sudo apt-get update && sudo apt-get install -y busybox-static
    - run: make test
  vulnerabilities:
    runs-on: ubuntu-24.04
    steps:
    - uses: actions/checkout@11bd71901bbe5b1630ceea73d27597364c9af683 # v4.2.2
    - uses: actions/setup-go@d35c59abb061a4a6fb18e82ac0862c26744d6ab5 # v5.5.0
      with:
        go-version-file: go.mod
    - run: go run golang.org/x/vuln/cmd/govulncheck@v1.10.0 -tags disable_grpc_modules ./cmd/...
