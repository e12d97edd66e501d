VERSION ?= 0.1.0
ARCHES  ?= $(shell go env GOARCH)
SYSTEMS ?= $(shell go env GOOS)-$(shell go env GOARCH)
BUILD   := go build -ldflags '-s -w -X jobwire.io/jobwire/internal/version.Number=$(VERSION)'
TOOL    := test/cluster/tool
CLUSTER := test/cluster/cluster
CHART   := dist/jobwire-$(VERSION).tgz
MODULES := . ./test/certmanager ./test/bench/peers
WORKSPACE := GOWORK='$(CURDIR)/bin/lint.work'
FUZZTIME ?= 10m
# The last release, whose running jobs this commit must take over.
RELEASED := 80220c9
# The releases of Kubernetes that are tested: a recent one, and the oldest that is supported.
RECENT := 1.34.3
OLDEST := 1.30.3
ALL_TESTS ?= test-unit test-integration test-compatibility test-race test-e2e-full test-upgrade \
  test-frameworks test-groups test-image-volumes test-faults test-training test-volumes test-hangs test-kernel test-release
SIMULATIONS := simulate-faults simulate-training simulate-volumes
LOCAL_ROOT := /tmp/jobwire-local
RELOCATED := paths.go attempts.go checkpoints.go
DEVICE ?= cuda

# All but the race detector share one set of flags, and so compile each dependency once.
# The tag leaves out Cloud Storage's gRPC transport, which is unused.
# The linker strips debugging information, and the compiler is a fifth faster if it writes none.
export CGO_ENABLED := 0
export GOFLAGS := $(sort $(shell go env GOFLAGS) -trimpath -tags=disable_grpc_modules -gcflags=all=-dwarf=false)
export AWS_EC2_METADATA_DISABLED := true
export AZURE_TOKEN_CREDENTIALS := EnvironmentCredential
# The lint target vets everything, which go test would do once more for every dependency.
TEST := go test -vet=off
SIMULATE := nice -n 19 $(TEST) ./internal/agent/simulation -v -timeout 4h
INTEGRATION := -count=1 -timeout 15m -tags disable_grpc_modules,integration ./test/integration
RACE := CGO_ENABLED=1 GOFLAGS='$(GOFLAGS) -race' $(TEST)

.PHONY: help build dist programs packages release push generate traces demo demo-down lint test test-all test-e2e test-gpu $(ALL_TESTS) $(SIMULATIONS) fuzz bench clean
.NOTPARALLEL:

# These targets are bound by the processor, so the linters and the cluster's own programs collect garbage less often.
# Pods do not inherit the settings, and the benchmarks keep Go's defaults.
BUSY := lint test-unit test-integration test-compatibility test-e2e test-e2e-full test-faults test-training $(SIMULATIONS)
$(BUSY): export GOGC := 400
$(BUSY): export GOMEMLIMIT := 6GiB

help: ## List the tasks
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / { printf "  %-18s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

build: ## Build the programs into bin/
	$(BUILD) -o bin/ ./cmd/jobwire ./cmd/jobwire-manager
	GOOS=linux $(BUILD) -o bin/ ./cmd/jobwire-agent ./cmd/jobwire-wrapper

dist: programs ## Build the chart, install.yaml, this machine's images (or those for ARCHES) and the CLI into dist/
	rm -rf dist && mkdir -p dist
	go run ./tools/images -version $(VERSION) -out dist/images $(ARCHES)
	$(BUILD) -o dist/ ./cmd/jobwire
	ln -s jobwire dist/kubectl-jobwire
	for system in $(SYSTEMS); do BUILD="$(BUILD)" tools/package $(VERSION) $$system || exit; done
	cp examples/hello.yaml examples/local-volume.yaml dist/
	cp -R examples/count dist/
	$(TOOL) run helm package config/chart --version $(VERSION) --app-version $(VERSION) --destination dist
	config/generate $(CHART) >dist/install.yaml
	cd dist && find . -type f ! -name SHA256SUMS | sort | xargs shasum -a 256 >SHA256SUMS

packages: SYSTEMS = linux-amd64 linux-arm64 darwin-amd64 darwin-arm64 windows-amd64
packages: dist ## Build dist/ with the CLI for Linux, macOS and Windows, or for SYSTEMS

release: ## Publish the tag at HEAD: images and chart to REGISTRY, and the files that RELEASE_URL will serve
	go mod download
	PATH=$$($(TOOL) install release)/bin:$$PATH tools/release

programs:
	for arch in $(ARCHES); do \
	  mkdir -p bin/linux-$$arch && GOOS=linux GOARCH=$$arch $(BUILD) -o bin/linux-$$arch/ ./cmd/jobwire-manager ./cmd/jobwire-agent ./cmd/jobwire-wrapper || exit; done

push: ARCHES = amd64 arm64
push: dist ## Push the images, for amd64 and arm64, to REGISTRY, as REGISTRY/manager and REGISTRY/agent
	go run ./tools/images -version $(VERSION) -push '$(or $(REGISTRY),$(error set REGISTRY to where the images should go))' $(ARCHES)

generate: ## Write the kustomize base from the chart, and the golden files from the code
	config/generate config/chart >config/kustomize/jobwire.yaml
	go test ./internal/cli/render -run Golden -update

traces: ## Record the file events of real programs again, for the simulation to replay
	go build -o bin/ ./test/traces
	for program in $(or $(PROGRAMS),test/traces/programs/*/*.py); do \
	  PYTHONPATH=test/traces PATH=$$($(TOOL) install $$(basename $$(dirname $$program)))/bin:$$PATH bin/traces $$program >internal/agent/simulation/testdata/traces/$$(basename $$program .py).tsv || exit; done

demo: dist ## Start a local cluster, install jobwire, run an example and show its result
	$(CLUSTER) up
	$(CLUSTER) exec test/cluster/demo

demo-down: ## End the local cluster
	$(CLUSTER) down

# In one workspace, the dependencies that the modules share are analysed once, which halves the time.
# The linter's cache names files by their full paths, so each checkout has its own.
lint: export GOLANGCI_LINT_CACHE := $(CURDIR)/bin/lint-cache
lint: ## Run go vet, golangci-lint and actionlint
	mkdir -p bin && rm -f bin/lint.work
	$(WORKSPACE) go work init $(MODULES)
	$(WORKSPACE) $(TOOL) run golangci-lint run $(MODULES:%=%/...)
	go vet -tags disable_grpc_modules,integration,e2e,local ./...
	$(TOOL) run actionlint

test: ## Run the quick tier: the unit tests, the simulation, one release of Kubernetes, and what only a cluster shows
	for target in test-unit test-integration test-e2e; do test/phase $$target $(MAKE) $$target || exit; done

test-all: ## Run every test, or the targets in ALL_TESTS, and go on after a failure
	test/all '$(filter $(SIMULATIONS),$(ALL_TESTS:test-%=simulate-%))' $(ALL_TESTS)

test-unit: ## Run the tests that need no cluster
	$(TEST) ./...

test-integration: ## Test against a real API server of a recent release
	KUBERNETES=$(RECENT) $(TEST) $(INTEGRATION)

test-compatibility: ## Test against the oldest supported release of Kubernetes, and with cert-manager
	KUBERNETES=$(OLDEST) $(TEST) $(INTEGRATION)
	cd test/certmanager && $(TEST) -count=1 .

test-e2e: dist ## Test what dist built on a new local cluster; RUN selects among all tests of test-e2e-full
	JOBWIRE_FULL=$(if $(RUN),true) test/e2e/run -test.run '$(RUN)'

test-e2e-full: dist ## The same, with each store, each how-to, and the tests that disturb the whole cluster for long
	JOBWIRE_FULL=true test/e2e/run

test-race: ## Run all unit and integration tests, and the manager, under the race detector
	$(RACE) -timeout 30m ./...
	$(RACE) $(INTEGRATION)

test-frameworks: dist ## Run every framework's example, and make PyTorch hang and resume
	JOBWIRE_LONG=true JOBWIRE_SETS="openmpi4 mpich jax ray tensorflow xgboost dask" test/e2e/run -test.run 'Framework|Deadlock|RunWithAStore'

test-groups: dist ## Run jobs under the real JobSet, LeaderWorkerSet and Kueue
	for addon in jobset lws kueue; do test/cluster/addon build $$addon || exit; done
	JOBWIRE_LONG=true test/e2e/run -test.run Groups

test-image-volumes: dist ## Run the tests of each use of the wrapper on containerd 2, with agent.imageVolume
	JOBWIRE_LONG=true ONENODE_CONTAINERD=$$(test/cluster/containerd2) test/e2e/run -test.run 'Frameworks/accelerate|RestartsOfMPI|RestartCommand|EvictionInEachStore/s3|Tool'

test-faults: dist simulate-faults ## Simulate 10,000 histories of restarts with checkpoints, and run the long fault run
	JOBWIRE_LONG=true test/e2e/run -test.run 'Faults|ManyFiles'

test-training: dist simulate-training ## Simulate 100,000 histories of ways of saving, run 2,000 on real folders, and disturb real training programs in every way
	JOBWIRE_LONG=true JOBWIRE_SETS=training test/e2e/run -test.run 'Training|Checkpoints'

test-volumes: dist simulate-volumes ## Simulate volumes that outlive the pods at length, and disturb real training programs on a distributed file system
	test/cluster/tool debian moosefs-master moosefs-chunkserver moosefs-client
	JOBWIRE_LONG=true JOBWIRE_SETS="training savers" test/e2e/run -test.run DistributedFileSystem

simulate-faults:
	$(SIMULATE) -run Simulated -histories 10000

simulate-training:
	$(SIMULATE) -run 'PlainVolume|Recorded' -saves 100000
	$(TEST) ./internal/agent/checkpoint/sidecar -run Generated -count=1 -timeout 1h -histories 2000

simulate-volumes:
	$(SIMULATE) -run 'Outlive|EveryStep' -saves 40000 -histories 6000

test-hangs: ## Make real PyTorch programs hang in 130 seeded ways, and see no wrong rank named
	$(TEST) ./internal/agent/stacks/inspect -run Seeded -v -count=1 -timeout 1h -hangs 100 -late-hangs 30

# Pods have the agent's folders at the root. These programs have them below LOCAL_ROOT, and other ports, and so run without a container.
bin/local: FORCE
	mkdir -p $@ && for file in $(RELOCATED); do \
	  sed -E 's#(Dir|EtcHosts)( +)= "/#\1\2= "$(LOCAL_ROOT)/#; s#Port = 20#Port = 220#' internal/protocol/$$file >$@/$$file.txt; done
	printf '"internal/protocol/%s": "$@/%s.txt"\n' $(foreach file,$(RELOCATED),$(file) $(file)) | paste -sd, | sed 's/.*/{"Replace": {&}}/' >$@/overlay.json
	go build -overlay $@/overlay.json -o $@/ ./cmd/jobwire-agent ./cmd/jobwire-wrapper
	$(TEST) -overlay $@/overlay.json -tags disable_grpc_modules,local -c -o $@/local.test ./test/local
FORCE:

test-gpu: bin/local ## Run the wrapper and the sidecar beside PyTorch on one NVIDIA GPU; DEVICE=cpu tries the same programs without one
	cd test/local && ../../bin/local/local.test -test.v -test.timeout 20m -test.run GPU -device $(DEVICE)

test-kernel: bin/local ## Read stacks under Yama, and kill a container for its memory under cgroup v2, in a virtual machine with Debian's kernel
	test/local/boot 'cd test/local && ../../bin/local/local.test -test.v -test.run TheKernel'

test-release: ## Release HEAD twice to a registry on loopback, and run the tutorial on a cluster that is installed from those files
	test/release

test-upgrade: dist bin/released-$(RELEASED) ## Start jobs under the last release, upgrade, and see them finish
	JOBWIRE_RELEASED=bin/released-$(RELEASED) test/e2e/run -test.run Upgrade

# Its version differs from ours, so that both agents' images can be on a node.
bin/released-%:
	rm -rf $@.source && mkdir -p $@.source && git archive $* | tar -x -C $@.source
	$(MAKE) -C $@.source dist VERSION=0.0.0-$*
	mv $@.source/dist $@ && rm -rf $@.source

# Left to itself, the fuzzer spends nine tenths of its time on shrinking large pods.
fuzz: ## Fuzz each parser, the handler and the reader of stacks for FUZZTIME
	for target in internal/job:Annotations internal/location:URL mutate:Profile webhook:Handler internal/agent/stacks/cpython:Memory internal/agent/stacks/cpython:Program; do \
	  go test ./$${target%:*} -run '^$$' -fuzz "Fuzz$${target#*:}" -fuzztime $(FUZZTIME) -fuzzminimizetime 20x || exit; done

bench: dist ## Measure every figure in docs/performance.md
	test/bench/run

clean: ## Remove what was built
	rm -rf bin dist
