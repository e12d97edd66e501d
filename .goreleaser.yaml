# The release's files. tools/release runs this, once it has published the images and the chart.
version: 2
project_name: jobwire
dist: bin/release/cli

builds:
- main: ./cmd/jobwire
  targets: [linux_amd64, linux_arm64, darwin_amd64, darwin_arm64, windows_amd64]
  ldflags: ['-s -w -X jobwire.io/jobwire/internal/version.Number={{ .Version }}']
  mod_timestamp: '{{ .CommitTimestamp }}'

archives:
- name_template: 'jobwire-cli-{{ .Version }}-{{ .Os }}-{{ .Arch }}'
  builds_info: {owner: root, group: root, mode: 0755}
  files:
  - {src: LICENSE, info: {owner: root, group: root, mode: 0644, mtime: '{{ .CommitDate }}'}}

krews:
- skip_upload: true
  url_template: '{{ .Env.RELEASE_URL }}/{{ .ArtifactName }}'
  short_description: Run distributed jobs, and see how they are doing
  description: The command line of jobwire, which carries distributed and batch programs through crashes, hangs and preemption.
  repository: {owner: none, name: none}

sboms:
- artifacts: archive

checksum:
  name_template: SHA256SUMS
  extra_files: [{glob: bin/release/cluster/*}]

signs:
- artifacts: checksum
  cmd: tools/sign
  signature: '${artifact}.sigstore.json'
  args: [sign-blob, '--bundle=${signature}', '${artifact}']

changelog: {disable: true}

release:
  disable: '{{ isEnvSet "DRY_RUN" }}'
  extra_files: [{glob: bin/release/cluster/*}, {glob: bin/release/cli/krew/jobwire.yaml, name_template: krew.yaml}]
