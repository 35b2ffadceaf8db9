// Command bench measures Sandtrail beside its peers, in one run on one machine. Run it with `make bench`.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/sandtrail/sandtrail/queue"
)

var (
	goJudgeURL = flag.String("go-judge", "", "`URL` of a go-judge that is already running")
	only       = flag.String("only", "", "comma-separated `names` of the scenarios to run (default all)")
	// concurrency is how many programs run at once. It is the same for every runner.
	concurrency = 2 * runtime.NumCPU()
)

type scenario struct {
	name string
	run  func(ctx context.Context) error
}

// scenarios is filled by the files that define them.
var scenarios []scenario

func main() {
	log.SetFlags(0)
	queue.Silence()
	if len(os.Args) > 1 && os.Args[1] == bareCommand {
		bareMain()
		return
	}
	flag.IntVar(&concurrency, "at-once", concurrency, "how many programs each way runs at once")
	flag.Parse()
	if err := runAll(); err != nil {
		log.Fatal("bench: ", err)
	}
}

// runAll goes on after a scenario has failed, since a whole run is long.
func runAll() error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	chosen, err := choose(*only)
	if err != nil {
		return err
	}
	fmt.Printf("%d cores, %d at once\n", runtime.NumCPU(), concurrency)
	for _, s := range chosen {
		fmt.Printf("\n%s\n", s.name)
		if failure := s.run(ctx); failure != nil {
			report("failed", "%v", failure)
			err = errors.Join(err, fmt.Errorf("%s: %w", s.name, failure))
		}
		if ctx.Err() != nil {
			break
		}
	}
	return err
}

// choose returns the scenarios in a comma-separated list, in its order, or all of them if it is empty.
func choose(list string) (chosen []scenario, err error) {
	if list == "" {
		return scenarios, nil
	}
	names := make([]string, len(scenarios))
	for i, s := range scenarios {
		names[i] = s.name
	}
	for name := range strings.SplitSeq(list, ",") {
		at := slices.Index(names, strings.TrimSpace(name))
		if at < 0 {
			return nil, fmt.Errorf("-only: there is no scenario %q; the scenarios are %s", name, strings.Join(names, ", "))
		}
		chosen = append(chosen, scenarios[at])
	}
	return chosen, nil
}

// report prints one figure.
func report(what, format string, args ...any) {
	fmt.Printf("  %-52s %s\n", what, fmt.Sprintf(format, args...))
}

func median[T float64 | time.Duration](values []T) T {
	return slices.Sorted(slices.Values(values))[len(values)/2]
}

func milliseconds(d time.Duration) float64 { return d.Seconds() * 1000 }
