package grade

import (
	"math"
	"math/bits"
	"testing"

	"pgregory.net/rapid"

	"github.com/sandtrail/sandtrail/job"
)

func TestPassAtKIsTheShareOfSubsetsWithAPass(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		// A sample passes no suite, the base suite, or both.
		suites := rapid.SliceOfN(rapid.IntRange(0, 2), 1, 9).Draw(t, "suites")
		k := rapid.IntRange(1, len(suites)).Draw(t, "k")
		var tallies Tallies
		var basePassers, plusPassers uint
		for i, n := range suites {
			row := Row{Task: "a", Verdict: job.WrongAnswer, BasePassed: new(n > 0), PlusPassed: new(n == 2)}
			if n > 0 {
				basePassers |= 1 << i
			}
			if n == 2 {
				row.Verdict, plusPassers = job.Accepted, plusPassers|1<<i
			}
			tallies.Add(row)
		}
		tallies.Add(Row{Task: "a", Verdict: job.JudgeError})
		tallies.Add(Row{Task: "b", Skipped: "it is not a sample"})
		var subsets, withBase, withPlus float64
		for subset := range uint(1) << len(suites) {
			if bits.OnesCount(subset) == k {
				subsets++
				withBase += float64(min(subset&basePassers, 1))
				withPlus += float64(min(subset&plusPassers, 1))
			}
		}
		if base, plus, known := tallies.PassAt(k); !known || math.Abs(base-withBase/subsets) > 1e-12 || math.Abs(plus-withPlus/subsets) > 1e-12 {
			t.Fatalf("got %v and %v, want %v and %v", base, plus, withBase/subsets, withPlus/subsets)
		}
		if _, _, known := tallies.PassAt(len(suites) + 1); known {
			t.Fatal("pass@k is known for more samples than there are")
		}
	})
}

func TestPassAtKIsAveragedOverTasks(t *testing.T) {
	tallies := Tallies{All: []Tally{{Task: "a", Samples: 5, Passed: 2}, {Task: "b", Samples: 1000}}}
	for k, want := range map[int]float64{1: 0.2, 2: 0.35, 4: 0.5} {
		if got, _, known := tallies.PassAt(k); !known || math.Abs(got-want) > 1e-12 {
			t.Errorf("pass@%d is %v", k, got)
		}
	}
}
