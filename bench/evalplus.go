package main

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/procfs"

	"github.com/sandtrail/sandtrail/internal/grade"
)

var (
	evalPlusPython   = flag.String("evalplus-python", "", "`path` of a Python that has the evalplus package")
	evalPlusProblems = flag.String("evalplus-problems", "", "space-separated `files` of HumanEval+ or MBPP+")
	evalPlusSamples  = flag.Int("evalplus-samples", 4, "how many samples each problem gets in each round")

	// mutations are small mistakes. Each replaces a piece of a reference solution.
	mutations = [][2]string{
		{" < ", " <= "}, {" <= ", " < "}, {" > ", " >= "}, {" >= ", " > "}, {" == ", " != "}, {" + ", " - "}, {" * ", " + "}, {" // ", " / "},
		{" / ", " // "}, {" and ", " or "}, {" or ", " and "}, {"True", "False"}, {"min(", "max("}, {"max(", "min("}, {"sorted(", "list("},
		{"abs(", "("}, {"tuple(", "list("}, {"[0]", "[-1]"}, {"range(", "range(1 + "}, {"return ", "return 1.0 * "}, {"return ", "return 1e-7 + "},
		{"return ", "return 1e-5 + "}, {"return ", "return not not "}, {".lower()", ""},
	}
	// nonFinite matches the numbers that Python writes and Go does not read.
	nonFinite = regexp.MustCompile(`([\[ ])-?(Infinity|NaN)\b`)
)

func init() { scenarios = append(scenarios, scenario{"evalplus", besideEvalPlus}) }

type evalPlusProblem struct {
	ID         string `json:"task_id"`
	Prompt     string `json:"prompt"`
	Solution   string `json:"canonical_solution"`
	EntryPoint string `json:"entry_point"`
}

// evalPlusScore says which tests a sample passed. plus includes base.
type evalPlusScore struct{ base, plus bool }

// besideEvalPlus grades the same samples with Sandtrail and with the evalplus package, and fails if a score differs.
func besideEvalPlus(ctx context.Context) error {
	if *evalPlusPython == "" || *evalPlusProblems == "" {
		report("not run", "`make test-evalplus PROBLEMS=FILE` runs it")
		return nil
	}
	var all error
	for file := range strings.FieldsSeq(*evalPlusProblems) {
		all = errors.Join(all, withStack(func(ctx context.Context, s *stack) error { return compareOn(ctx, s, file) })(ctx))
	}
	return all
}

func compareOn(ctx context.Context, s *stack, file string) (disagreements error) {
	problems, err := readEvalPlusProblems(file)
	if err != nil {
		return fmt.Errorf("%s: %w", file, err)
	}
	random := rand.New(rand.NewPCG(1, 1))
	for round, what := range []string{"reference solutions included", "answers known"} {
		fmt.Printf("  %s, %d samples, %s\n", filepath.Base(file), len(problems)**evalPlusSamples, what)
		samples := filepath.Join(s.dir, fmt.Sprintf("samples%d.jsonl", round))
		if err := os.WriteFile(samples, mutatedSamples(problems, random, round == 0), 0o600); err != nil {
			return err
		}
		ours, err := gradeWithSandtrail(ctx, s, file, samples)
		if err != nil {
			return err
		}
		theirs, err := gradeWithEvalPlus(ctx, s.dir, file, samples, problems[0].ID)
		if err != nil {
			return err
		}
		disagreements = errors.Join(disagreements, compareScores(problems, ours, theirs))
	}
	return disagreements
}

func readEvalPlusProblems(file string) (problems []evalPlusProblem, err error) {
	text, err := os.ReadFile(file)
	if unpacked, notGzip := gzip.NewReader(bytes.NewReader(text)); notGzip == nil {
		text, err = io.ReadAll(unpacked)
	}
	for decoder := json.NewDecoder(bytes.NewReader(nonFinite.ReplaceAll(text, []byte("${1}1e999")))); err == nil && decoder.More(); {
		problems = append(problems, evalPlusProblem{})
		err = decoder.Decode(&problems[len(problems)-1])
	}
	if err == nil && len(problems) == 0 {
		err = errors.New("it holds no problems")
	}
	return problems, err
}

// mutatedSamples gives each problem copies of its reference solution that have one mutation each. withReference
// leaves the first copy unchanged.
func mutatedSamples(problems []evalPlusProblem, random *rand.Rand, withReference bool) []byte {
	var lines bytes.Buffer
	for _, p := range problems {
		var mutants []string
		for _, m := range mutations {
			if at := strings.LastIndex(p.Solution, m[0]); at >= 0 {
				mutants = append(mutants, p.Solution[:at]+m[1]+p.Solution[at+len(m[0]):])
			}
		}
		for i := range *evalPlusSamples {
			body := p.Solution
			if (i > 0 || !withReference) && len(mutants) > 0 {
				body = mutants[random.IntN(len(mutants))]
			}
			_ = json.NewEncoder(&lines).Encode(map[string]string{"task_id": p.ID, "solution": p.Prompt + body})
		}
	}
	return lines.Bytes()
}

// busySeconds is the CPU time of the whole machine so far, which takes in the boxes, Postgres and Redis.
func busySeconds() float64 {
	system, err := procfs.NewDefaultFS()
	if err != nil {
		return 0
	}
	stat, _ := system.Stat() // A failure shows as zero.
	return stat.CPUTotal.User + stat.CPUTotal.Nice + stat.CPUTotal.System + stat.CPUTotal.IRQ + stat.CPUTotal.SoftIRQ
}

func gradeWithSandtrail(ctx context.Context, s *stack, problems, samples string) (rows []grade.Row, err error) {
	var out bytes.Buffer
	busy := busySeconds()
	took, _, err := s.enqueue(ctx, &out, "grade", "--json", problems, samples)
	report("  Sandtrail", "%.1f s; the machine's CPU time %.1f s", took.Seconds(), busySeconds()-busy)
	for decoder := json.NewDecoder(&out); err == nil && decoder.More(); {
		rows = append(rows, grade.Row{})
		err = decoder.Decode(&rows[len(rows)-1])
	}
	return rows, err
}

// gradeWithEvalPlus runs the package on local files, with its cache in dir. It has no sandbox.
func gradeWithEvalPlus(ctx context.Context, dir, problems, samples, anyTask string) (map[string][]evalPlusScore, error) {
	dataSet, _, _ := strings.Cut(strings.ToLower(anyTask), "/")
	command := exec.CommandContext(ctx, *evalPlusPython, "-m", "evalplus.evaluate", "--dataset", dataSet, "--samples", samples, "--parallel", strconv.Itoa(concurrency))
	command.Env = append(os.Environ(), "HUMANEVAL_OVERRIDE_PATH="+problems, "MBPP_OVERRIDE_PATH="+problems, "XDG_CACHE_HOME="+dir, "HF_HUB_OFFLINE=1")
	busy, began := busySeconds(), time.Now()
	if said, err := command.CombinedOutput(); err != nil {
		return nil, fmt.Errorf("evalplus: %w: %s", err, said[max(len(said)-500, 0):])
	}
	name := strings.TrimSuffix(samples, ".jsonl") + "_eval_results.json"
	info, err := os.Stat(name)
	if err != nil {
		return nil, err
	}
	// The package sleeps for up to 20 s after it has written its results, which is not counted.
	report("  evalplus", "%.1f s; the machine's CPU time %.1f s", info.ModTime().Sub(began).Seconds(), busySeconds()-busy)
	text, err := os.ReadFile(name)
	var results struct {
		Eval map[string][]struct {
			Base string `json:"base_status"`
			Plus string `json:"plus_status"`
		}
	}
	if err := errors.Join(err, json.Unmarshal(nonFinite.ReplaceAll(text, []byte("${1}1e999")), &results)); err != nil {
		return nil, fmt.Errorf("read the results of evalplus: %w", err)
	}
	scores := map[string][]evalPlusScore{}
	for task, all := range results.Eval {
		for _, r := range all {
			scores[task] = append(scores[task], evalPlusScore{r.Base == "pass", r.Base == "pass" && r.Plus == "pass"})
		}
	}
	return scores, nil
}

func compareScores(problems []evalPlusProblem, ours []grade.Row, theirs map[string][]evalPlusScore) (disagreements error) {
	if len(ours) != len(problems)**evalPlusSamples {
		return fmt.Errorf("there are %d rows", len(ours))
	}
	agreed := map[evalPlusScore]int{}
	for i, row := range ours {
		p, n := problems[i / *evalPlusSamples], i%*evalPlusSamples
		if row.BasePassed == nil || n >= len(theirs[p.ID]) {
			return fmt.Errorf("%s has no score: %s", row.Submission, row.Skipped)
		}
		switch got, want := (evalPlusScore{*row.BasePassed, *row.PlusPassed}), theirs[p.ID][n]; {
		case got == want:
			agreed[got]++
		case p.EntryPoint == "find_zero" && !want.base:
			report("  known difference", "%s, sample %d: evalplus 0.3.1 passes no sample of this problem", p.ID, n)
		default:
			disagreements = errors.Join(disagreements, fmt.Errorf("%s, sample %d: evalplus has %+v, and Sandtrail %+v %s", p.ID, n, want, got, row.Message))
		}
	}
	report("  both agree on", "%d that pass all, %d only the base tests, %d neither",
		agreed[evalPlusScore{true, true}], agreed[evalPlusScore{true, false}], agreed[evalPlusScore{}])
	return disagreements
}
