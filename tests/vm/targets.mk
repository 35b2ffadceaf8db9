.PHONY: test-vm

test-vm: setup ## Test boxes, the network, grading and workspaces in a virtual machine with cgroup v2, also on a rootless engine
	tests/vm/run.sh
