version: "2"
run:
  build-tags: [disable_grpc_modules, integration, e2e, local]
  timeout: 40m
linters:
  default: none
  enable:
  - asciicheck
  - bodyclose
  - copyloopvar
  - depguard
  - durationcheck
  - errcheck
  - errorlint
  - govet
  - importas
  - ineffassign
  - misspell
  - nilerr
  - nolintlint
  - revive
  - staticcheck
  - unconvert
  - unparam
  - unused
  - usestdlibvars
  settings:
    depguard:
      rules:
        agent:
          files: ["**/internal/{agent,storage,protocol,location,gitignore,record,retry}/**", "!$test"]
          deny:
          - {pkg: k8s.io, desc: what runs in pods links no Kubernetes code}
          - {pkg: jobwire.io/jobwire/internal/job, desc: what runs in pods links no Kubernetes code}
        wrapper:
          files: ["**/internal/agent/{supervisor,container,peer,stacks,record/spool}/**", "**/cmd/jobwire-wrapper/**", "!$test"]
          deny:
          - {pkg: net/http, desc: the wrapper stays under 8 MiB}
          - {pkg: jobwire.io/jobwire/internal/agent/tasks, desc: the wrapper links no cloud SDK}
          - {pkg: jobwire.io/jobwire/internal/storage/store, desc: the wrapper links no cloud SDK}
          - {pkg: jobwire.io/jobwire/internal/storage/result, desc: the wrapper links no cloud SDK}
          - {pkg: jobwire.io/jobwire/internal/storage/inputs, desc: the wrapper links no cloud SDK}
        pure:
          files: ["**/mutate/**", "**/internal/{job,location,gitignore,duration,protocol,plan,record}/**", "!**/record/recordstore/**", "!$test"]
          deny:
          - {pkg: os, desc: these packages do no I/O}
          - {pkg: net/http, desc: these packages do no I/O}
          - {pkg: k8s.io/client-go, desc: these packages do no I/O}
          - {pkg: sigs.k8s.io/controller-runtime, desc: these packages do no I/O}
          - {pkg: jobwire.io/jobwire/internal/storage, desc: these packages do no I/O}
          - {pkg: jobwire.io/jobwire/internal/observe, desc: these packages do no I/O}
        protocols:
          files: ["**/internal/agent/supervisor/restart/*.go", "**/internal/agent/checkpoint/{commit,detect,journal,pathtree,poll}/*.go", "!$test"]
          deny:
          - {pkg: os, desc: what the simulation runs does no I/O}
          - {pkg: net, desc: what the simulation runs does no I/O}
          - {pkg: sync, desc: what the simulation runs has no goroutines}
          - {pkg: math/rand, desc: a seed must give one history}
        only-the-manager:
          files: ["**/{internal,mutate,webhook,certs}/**", "!**/internal/manager/**"]
          deny: [{pkg: jobwire.io/jobwire/internal/manager, desc: what two programs need lives below them}]
        only-the-agent:
          files: ["**/{internal,mutate,webhook,certs}/**", "!**/internal/agent/**"]
          deny: [{pkg: jobwire.io/jobwire/internal/agent, desc: what two programs need lives below them}]
        only-the-cli:
          files: ["**/{internal,mutate,webhook,certs}/**", "!**/internal/cli/**"]
          deny: [{pkg: jobwire.io/jobwire/internal/cli, desc: what two programs need lives below them}]
        manager:
          files: ["**/internal/{manager,observe}/**", "!$test"]
          deny: [{pkg: jobwire.io/jobwire/internal/storage, desc: the manager links no cloud SDK}]
    importas:
      alias:
      - {pkg: k8s.io/api/core/v1, alias: corev1}
      - {pkg: k8s.io/apimachinery/pkg/apis/meta/v1, alias: metav1}
      - {pkg: k8s.io/apimachinery/pkg/api/errors, alias: apierrors}
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [jobwire.io/jobwire]
