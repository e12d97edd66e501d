name: release
on:
  push:
    tags: ['v*']
permissions:
  contents: read
jobs:
  test:
    uses: ./.github/workflows/test.yaml
  release:
    needs: test
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    permissions:
      contents: write
      packages: write
      id-token: write
    env:
      GITHUB_TOKEN: ${{ secrets.GITHUB_TOKEN }}
      # The host of the repository's own container registry, from its variables.
      REGISTRY_HOST: ${{ vars.REGISTRY_HOST }}
      RELEASE_URL: ${{ github.server_url }}/${{ github.repository }}/releases/download/${{ github.ref_name }}
    steps:
    - uses: actions/checkout@11bd71901bbe5b1630ceea73d27597364c9af683 # v4.2.2
      with:
        fetch-depth: 0
    - uses: actions/setup-go@d35c59abb061a4a6fb18e82ac0862c26744d6ab5 # v5.5.0
      with:
        go-version-file: go.mod
        cache: false
    - uses: mamba-org/setup-micromamba@d7c9bd84e824b79d2af72a2d4196c7f4300d3476
      with:
        init-shell: none
    - run: docker login "${REGISTRY_HOST:?set this variable of the repository}" --username "$GITHUB_ACTOR" --password-stdin <<<"$GITHUB_TOKEN"
    - run: make release REGISTRY="$REGISTRY_HOST/${GITHUB_REPOSITORY,,}"
