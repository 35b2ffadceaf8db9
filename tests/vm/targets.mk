.PHONY: test-vm

test-vm: setup ## Run the executor's conformance suite in a virtual machine with cgroup v2 and a newer Docker
	tests/vm/run.sh
