name: kind
on:
  push:
    branches: [main]
  pull_request:
permissions:
  contents: read
jobs:
  kind:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    env:
      JOBWIRE_CLUSTER: kind
    steps:
    - uses: actions/checkout@v4
    - uses: actions/setup-go@v5
      with:
        go-version-file: go.mod
    - run: make demo
    # The other tests start servers on the node, which only the one-node cluster allows.
    - run: make test-e2e RUN='Owners|Roster|Barrier|SecretOutput|Platform'
