package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/sandtrail/sandtrail/internal/grade"
)

const unitTests = 20

var unitStudents = flag.Int("students", 400, "how many students the scenario units grades")

func init() { scenarios = append(scenarios, scenario{"units", withStack(besideBarePytest)}) }

// unitCost is what grading a class took. jobCPU counts only the processes that ran the tests, so other load does not add to it.
type unitCost struct {
	wall               time.Duration
	jobCPU, machineCPU float64
	passed             int
}

// besideBarePytest grades one class with --framework pytest, and with pytest alone in one container of the same image.
func besideBarePytest(ctx context.Context, s *stack) error {
	dir := filepath.Join(s.dir, "units")
	if err := writeUnitClass(dir); err != nil {
		return err
	}
	bare, err := gradeWithBarePytest(ctx, dir)
	if err != nil {
		return err
	}
	ours, err := gradeWithFramework(ctx, s, dir)
	if err != nil {
		return err
	} else if ours.passed != bare.passed {
		return fmt.Errorf("%d tests passed in Sandtrail, and %d in bare pytest", ours.passed, bare.passed)
	}
	const format = "%.1f s; CPU time of the tests %.1f s, of the machine %.1f s"
	report(fmt.Sprintf("bare pytest, %d students with %d tests", *unitStudents, unitTests), format, bare.wall.Seconds(), bare.jobCPU, bare.machineCPU)
	report("Sandtrail, the reference solution included", format, ours.wall.Seconds(), ours.jobCPU, ours.machineCPU)
	report("ratios", "%.2f; %.2f, %.2f", ours.wall.Seconds()/bare.wall.Seconds(), ours.jobCPU/bare.jobCPU, ours.machineCPU/bare.machineCPU)
	return nil
}

// writeUnitClass writes a harness, a reference solution and a class in which every fourth student fails one test.
func writeUnitClass(dir string) (err error) {
	tests := "from calc import add\n"
	for i := range unitTests {
		tests += fmt.Sprintf("def test_%d():\n    assert add(%[1]d, 2) == %d\n", i, i+2)
	}
	files := map[string]string{"harness/test_calc.py": tests, "reference/calc.py": "def add(a, b):\n    return a + b\n"}
	for i := range *unitStudents {
		files[fmt.Sprintf("class/s%04d/calc.py", i)] = fmt.Sprintf("def add(a, b):\n    return a + b + (a == 3 and %d %% 4 == 0)\n", i)
	}
	for name, content := range files {
		name = filepath.Join(dir, name)
		err = errors.Join(err, os.MkdirAll(filepath.Dir(name), 0o700), os.WriteFile(name, []byte(content), 0o600))
	}
	return err
}

// gradeWithBarePytest times the runs from inside the container, so that its start is not counted.
func gradeWithBarePytest(ctx context.Context, dir string) (cost unitCost, err error) {
	const script = `cp -r /units/class /tmp && cd /tmp/class && for s in *; do cp /units/harness/* "$s"; done
		TIMEFORMAT='%R %U %S'
		{ time ls | xargs -P "$0" -I{} sh -c 'cd {} && exec pytest -q >out 2>&1'; } 2>&1
		cat */out | grep -oE '[0-9]+ passed' | { total=0; while read -r n _; do total=$((total + n)); done; echo $total; }`
	busy := busySeconds()
	said, err := exec.CommandContext(ctx, "docker", "run", "--rm", "--network=none", "--user=0", "--env=PYTHONDONTWRITEBYTECODE=1", "--tmpfs=/tmp",
		"--volume="+dir+":/units:ro", "sandtrail/python", "bash", "-c", script, strconv.Itoa(concurrency)).CombinedOutput()
	var wall, user, system float64
	if _, unreadable := fmt.Fscan(bytes.NewReader(said), &wall, &user, &system, &cost.passed); err != nil || unreadable != nil {
		return cost, fmt.Errorf("bare pytest: %w: %s", errors.Join(err, unreadable), strings.TrimSpace(string(said)))
	}
	cost.wall, cost.jobCPU, cost.machineCPU = time.Duration(wall*float64(time.Second)), user+system, busySeconds()-busy
	return cost, nil
}

func gradeWithFramework(ctx context.Context, s *stack, dir string) (cost unitCost, err error) {
	var out bytes.Buffer
	busy := busySeconds()
	cost.wall, _, err = s.enqueue(ctx, &out, "grade", "--json", "--framework", "pytest",
		"--harness", filepath.Join(dir, "harness"), "--reference", filepath.Join(dir, "reference"), filepath.Join(dir, "class"))
	cost.machineCPU = busySeconds() - busy
	for decoder := json.NewDecoder(&out); err == nil && decoder.More(); {
		var row grade.Row
		if err := decoder.Decode(&row); err != nil {
			return cost, err
		}
		result, err := s.client.Result(ctx, row.ID)
		if err != nil || result.Usage == nil || result.Score == nil {
			return cost, errors.Join(err, fmt.Errorf("%s has no score: %s", row.Submission, row.Message))
		}
		cost.passed, cost.jobCPU = cost.passed+int(*result.Score), cost.jobCPU+float64(result.Usage.CPUMS)/1000
	}
	return cost, err
}
