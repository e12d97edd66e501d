version: "2"
run:
  build-tags: [disable_grpc_modules, integration, e2e]
  timeout: 15m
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
          files: ["**/internal/{agent,fetch,launch,location,result,retry,store,wire}/*.go", "!$test"]
          deny:
          - {pkg: k8s.io, desc: the agent links no Kubernetes code}
          - {pkg: jobwire.io/jobwire/internal/job, desc: the agent links no Kubernetes code}
        pure:
          files: ["**/mutate/*.go", "**/internal/{framework,job,roster,workload}/*.go", "!$test"]
          deny:
          - {pkg: k8s.io/client-go, desc: these packages do no I/O}
          - {pkg: sigs.k8s.io/controller-runtime, desc: these packages do no I/O}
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
