VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null)
LDFLAGS := -s -w -X github.com/sandtrail/sandtrail/internal/cli.version=$(VERSION)
LINTER_VERSION := v2.15.0
LINTER := .tools/golangci-lint-$(LINTER_VERSION)/golangci-lint
COVERAGE := $(CURDIR)/.tools/coverage

.PHONY: help build dist setup demo test lint linter bench clean
.NOTPARALLEL:

help: ## List these targets
	@grep -hE '^[a-z-]+:.*## ' $(MAKEFILE_LIST) | sed -E 's/:.*## /\t/' | expand -t 14

build: ## Build the commands into bin/
	CGO_ENABLED=0 go build -ldflags '$(LDFLAGS)' -o bin/ ./cmd/...

dist: ## Pack static programs for each platform into dist/
	@VERSION='$(VERSION)' LDFLAGS='$(LDFLAGS)' scripts/dist.sh $(PLATFORMS)

setup: build ## Install what is missing, find or start a Docker engine, and build the runtime images
	@scripts/setup.sh $(SCOPE)
	bin/worker images build --quiet $(if $(SCOPE),bash python node)

demo: SCOPE = basic
demo: setup ## Run a few jobs on a private stack and show their audit rows
	@scripts/demo.sh

test: setup ## Run all tests, with the race detector, on real Postgres, Redis and Docker, and print their coverage
	docker build --quiet --network host --tag example/ruby examples/ruby
	rm -rf $(COVERAGE) && mkdir -p $(COVERAGE)
	CGO_ENABLED=1 go test -race -coverpkg=./... -count=1 -timeout 18m ./... -args -test.gocoverdir=$(COVERAGE)
	go tool covdata percent -i $(COVERAGE)

lint: $(LINTER) ## Run go vet and golangci-lint
	go vet -tags upgrade ./...
	$(LINTER) run
	cd tests/upgrade/apicheck && $(abspath $(LINTER)) run

bench: setup ## Measure speed; GO_JUDGE=URL adds a go-judge that is already running
	CGO_ENABLED=0 go run ./bench -go-judge '$(GO_JUDGE)' $(BENCH)

clean: ## Remove what was built in this folder
	rm -rf bin dist .tools

linter: $(LINTER)

$(LINTER):
	GOBIN=$(abspath $(@D)) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(LINTER_VERSION)

# Further targets, each beside its subject.
-include $(wildcard tests/*/targets.mk)
