.PHONY: chaos
SEED ?= 1

chaos: setup ## Run 50,000 jobs on three workers under every fault, and kill workers in snapshots and resumes, as root; SEED=N picks another run
	go test -count=1 -v -timeout 60m ./tests/chaos -args -full -seed $(SEED)
