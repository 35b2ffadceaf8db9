package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"

	"github.com/sandtrail/sandtrail/internal/dev/testenv"
)

func init() { scenarios = append(scenarios, scenario{"e2b", withAPI(commandThroughE2B)}) }

func commandThroughE2B(ctx context.Context, _, api *stack) error {
	python, err := testenv.InstallPython(ctx, "e2b-python", "tests/agents/python/requirements-e2b.txt")
	if err != nil {
		return err
	}
	url, key := api.env["SANDTRAIL_API_URL"], api.env["SANDTRAIL_API_KEY"]
	script := exec.CommandContext(ctx, python, "bench/e2b_command.py")
	script.Env = []string{"SANDTRAIL_API_URL=" + url, "SANDTRAIL_API_KEY=" + key, "E2B_API_URL=" + url + "/e2b", "E2B_SANDBOX_URL=" + url + "/e2b/envd", "E2B_API_KEY=" + key}
	script.Stderr = os.Stderr
	printed, err := script.Output()
	if err != nil {
		return err
	}
	var ours, theirs float64
	if _, err := fmt.Sscan(string(printed), &ours, &theirs); err != nil {
		return err
	}
	report("a command: our API, E2B's SDK", "%.2f ms, %.2f ms, %.2f times", ours, theirs, theirs/ours)
	return nil
}
