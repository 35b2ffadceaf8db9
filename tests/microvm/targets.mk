.PHONY: test-microvm

test-microvm: test-setup ## Test emulated microVMs at length: their confinement, the conformance suite, grading, the network, workspaces and repositories
	CGO_ENABLED=0 go test -vet=off -count=1 -timeout 30m -tags microvm ./tests/microvm
	CGO_ENABLED=0 SANDTRAIL_TEST_SLOW=5 go test -vet=off -count=1 -timeout 30m ./executor -run 'Conformance/microvm' -args -microvm
	CGO_ENABLED=0 go test -vet=off -count=1 -timeout 30m -p 1 -parallel 1 ./tests/grading ./tests/network ./tests/workspaces -run '$(MICROVM_TESTS)' -args -microvm
	CGO_ENABLED=0 go test -vet=off -count=1 -timeout 30m -parallel 1 ./tests/repos -run 'TestOnOneFleet/(refs|devcontainer|lifecycle|confinement)' -args -microvm

# The others need the host's network or folders, or compare with time limits that emulation passes.
MICROVM_TESTS := TestVerdicts|TestEachTestStartsClean|TestCustomValidators|TestInteractive|TestReports|TestTheRecord|TestPipOnDemand|TestOnOneFleet|TestTheDiskIs
