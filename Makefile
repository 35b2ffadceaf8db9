VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null)
LDFLAGS := -s -w -X github.com/sandtrail/sandtrail/internal/cli.version=$(VERSION)
PREFIX ?= $(HOME)/.local
LINTER_VERSION := 2.12.2
LINTER_HOME := $(CURDIR)/.tools/golangci-lint-$(LINTER_VERSION)
LINTER := $(LINTER_HOME)/bin/golangci-lint
PYTHON_TOOLS := $(CURDIR)/.tools/python-lint
CONDA := $(shell command -v micromamba || command -v mamba || command -v conda)
COVERAGE := $(CURDIR)/.tools/coverage
# The linter's cache holds file paths, so one shared with another checkout defeats the rules that go by path.
export GOLANGCI_LINT_CACHE := $(CURDIR)/.tools/golangci-lint-cache
# Nothing here reads debug information, and the compiler is faster without making it.
export GOFLAGS := $(sort $(shell go env GOFLAGS) -gcflags=all=-dwarf=false)

.PHONY: help build install dist setup demo test test-setup cover lint lint-python lint-java fuzz bench clean
.NOTPARALLEL:

help: ## List these targets
	@grep -hE '^[a-z-]+:.*## ' $(MAKEFILE_LIST) | sed -E 's/:.*## /\t/' | expand -t 14

build: console-terminal ## Build the commands into bin/
	CGO_ENABLED=0 go build -ldflags '$(LDFLAGS)' -o bin/ ./cmd/...

install: build ## Copy the commands into PREFIX/bin, by default ~/.local/bin
	install -D -t '$(DESTDIR)$(PREFIX)/bin' bin/enqueue bin/audit bin/worker bin/guest

dist: console-terminal ## Pack static programs for each platform, and both SDKs, into dist/; PLATFORMS=linux/amd64 picks some
	@VERSION='$(VERSION)' LDFLAGS='$(LDFLAGS)' scripts/dist.sh $(PLATFORMS)

# Installing mostly waits for downloads, so the compiler runs beside it.
setup: console-terminal ## Install what is missing, find or start a Docker engine, and build the commands and the runtime images
	@CGO_ENABLED=0 GOGC=400 go list -export ./cmd/... >/dev/null & scripts/setup.sh $(SCOPE) && wait $$!
	@$(MAKE) --no-print-directory build
	bin/worker images build --quiet $(if $(SCOPE),bash python)
	$(if $(SCOPE)$(filter-out x86_64,$(shell uname -m)),,bin/worker images build --quiet microvm)

demo: SCOPE = basic
demo: setup ## Run a few jobs on a private stack and show their audit rows
	@scripts/demo.sh

test: test-setup ## Run all tests, with the race detector, on real Postgres, Redis and Docker
	CGO_ENABLED=1 go test -race -vet=off -count=1 -timeout 18m ./...

# This is a run of its own, because coverage counters under the race detector are slow and can hide races.
cover: test-setup ## Print how much of each package the tests cover; TESTS=PACKAGES runs only some
	rm -rf $(COVERAGE) && mkdir -p $(COVERAGE)
	CGO_ENABLED=0 go test -coverpkg=./... -vet=off -count=1 -timeout 18m $(or $(TESTS),./...) -args -test.gocoverdir=$(COVERAGE)
	go tool covdata percent -i $(COVERAGE)

test-setup: setup
	bin/worker images build --quiet lua sqlite pascal similarity python-data
	docker build --quiet --network host --tag example/tcl examples/tcl

# Without cgo the linters share compiled packages with `make build`.
lint: $(LINTER) lint-python ## Run golangci-lint (with go vet), ruff, mypy and shellcheck
	shellcheck --shell bash --severity warning .ci/run scripts/*.sh executor/runtimes/*.sh executor/internal/attempt/*.sh internal/checkout/*.sh internal/environment/*/*.sh images/*/*.sh images/bash/apt-install tests/*/*.sh tests/hosts/testdata/*.sh
	CGO_ENABLED=0 $(LINTER) run
	cd tests/upgrade/apicheck && CGO_ENABLED=0 $(LINTER) run

# The resident interpreter has no annotations, and most examples stand for students' work. Only the tests install E2B's and OpenAI's SDKs.
lint-python: $(PYTHON_TOOLS)/bin/mypy
	$(PYTHON_TOOLS)/bin/ruff check --quiet --cache-dir $(PYTHON_TOOLS)/ruff-cache
	$(PYTHON_TOOLS)/bin/mypy executor/runtimes/resident.py examples/pipeline.py
	$(PYTHON_TOOLS)/bin/mypy --strict executor/runtimes/cell.py executor/runtimes/interpreter.py $$(find images internal -name '*.py')
	$(PYTHON_TOOLS)/bin/mypy --disallow-untyped-defs --ignore-missing-imports bench/*.py examples/agents/e2b_agent.py examples/agents/openai_agent.py

lint-java: setup ## Compile the JUnit runner with all warnings as errors
	tar -cC internal/grade/unit Child.java Supervisor.java | docker run --rm --interactive --network none --workdir /tmp sandtrail/java bash -c \
		'tar -x && javac -Xlint:all,-preview,-path,-classfile -Werror --enable-preview --release 21 -cp "/usr/share/java/*" *.java'

# A finding is saved in its package's testdata/fuzz, where `make test` then runs it.
fuzz: ## Run each fuzz target that matches FUZZ for FUZZTIME
	git grep -E '^func Fuzz' -- '*_test.go' | sed -E 's#/[^/]*:func (\w+).*# \1#' | grep -E '$(FUZZ)' | while read -r dir name; do \
		CGO_ENABLED=0 go test -vet=off ./$$dir -run '^$$' -fuzz "^$$name$$" -fuzztime $(or $(FUZZTIME),1m) -fuzzminimizetime 10s || exit; done

bench: setup ## Measure speed; GO_JUDGE=URL adds a go-judge that is already running
	CGO_ENABLED=0 go run ./bench -go-judge '$(GO_JUDGE)' $(BENCH)

clean: ## Remove what was built in this folder
	rm -rf bin dist .tools

$(PYTHON_TOOLS)/bin/mypy:
	python3 -m venv $(PYTHON_TOOLS)
	$(PYTHON_TOOLS)/bin/pip install --quiet --disable-pip-version-check ruff==0.17.8 mypy==2.5.0 pytest==9.2.0

# Building the linter takes minutes, so conda-forge's build is preferred.
$(LINTER):
ifdef CONDA
	$(CONDA) create --quiet --yes --prefix $(LINTER_HOME) --override-channels --channel conda-forge golangci-lint=$(LINTER_VERSION)
else
	GOBIN=$(@D) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$(LINTER_VERSION)
endif

# Further targets, each beside its subject.
-include $(wildcard tests/*/targets.mk)
