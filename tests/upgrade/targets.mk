.PHONY: test-upgrade test-exports
RELEASE_COMMIT := ade08f0852992a16719c4dc917f24819f4734c55
RELEASE := .tools/release-$(RELEASE_COMMIT)

# Without cgo the tests share compiled packages with `make build`.
test-upgrade: setup test-exports $(RELEASE)/bin/producer ## Check today's code against the release's data, programs and Go API
	CGO_ENABLED=0 go test -tags upgrade -count=1 -timeout 12m ./tests/upgrade -args -release $(abspath $(RELEASE))/bin

test-exports: $(RELEASE)/go.mod ## Check only that no exported Go name of the release is gone or changed
	CGO_ENABLED=0 go -C tests/upgrade/apicheck test .
	CGO_ENABLED=0 go -C tests/upgrade/apicheck build -o $(abspath .tools)/apicheck .
	CGO_ENABLED=0 .tools/apicheck $(RELEASE) .

$(RELEASE)/go.mod:
	@git cat-file -e '$(RELEASE_COMMIT)^{commit}' 2>/dev/null || { \
		echo 'The release, commit $(RELEASE_COMMIT), is not in this checkout. In a shallow clone, run `git fetch --unshallow`.' >&2; exit 1; }
	rm -rf $(RELEASE) $(RELEASE).tmp
	mkdir -p $(RELEASE).tmp
	git archive $(RELEASE_COMMIT) | tar -x -m -C $(RELEASE).tmp
	mv $(RELEASE).tmp $(RELEASE)

# The producer is built last, so it also marks that the release's commands are complete.
$(RELEASE)/bin/producer: $(RELEASE)/go.mod tests/upgrade/testdata/producer/main.go
	CGO_ENABLED=0 go -C $(RELEASE) build -buildvcs=false -o bin/ ./cmd/...
	CGO_ENABLED=0 go -C $(RELEASE) build -buildvcs=false -o bin/producer $(abspath tests/upgrade/testdata/producer/main.go)
