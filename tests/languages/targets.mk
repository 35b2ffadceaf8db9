.PHONY: test-languages
test-languages: test-setup ## Build every runtime's image and test it, and install packages from the real indexes
	bin/worker images build --quiet --all
	CGO_ENABLED=0 go test -vet=off -count=1 -timeout 30m ./tests/languages -all
