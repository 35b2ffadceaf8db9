package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/sandtrail/sandtrail/job"
)

func init() {
	emulate := "SANDTRAIL_MICROVM_EMULATE=" + cmp.Or(os.Getenv("SANDTRAIL_MICROVM_EMULATE"), "true")
	scenarios = append(scenarios, scenario{"microvm", withStack(microVMs, "SANDTRAIL_BACKEND=microvm", "SANDTRAIL_POOL_WARM=none", emulate)})
}

func microVMs(ctx context.Context, s *stack) error {
	run := func(j job.Job) (result job.Result, took time.Duration, err error) {
		j.Runtime, j.Limits.Wall = "python", job.Duration(time.Minute)
		took, err = timed(func() (err error) {
			result, err = s.client.Run(ctx, j)
			return errors.Join(err, succeeded(result))
		})
		return result, took, err
	}
	var boots []time.Duration
	for i := range 7 {
		// Each size needs a VM of its own.
		_, took, err := run(job.Job{Cmd: ":", Limits: job.Limits{Memory: job.Size(200+i) * job.MiB}})
		if boots = append(boots, took); err != nil {
			return err
		}
	}
	report("a job that waits for its microVM to boot", "%.2f s", median(boots).Seconds())

	for command, asJob := range map[string]job.Job{"bash -c true": {Cmd: "true"}, `python3 -c 'print(1)'`: {Code: "print(1)"}} {
		const each = 10
		var jobs, bare []time.Duration
		for range 9 {
			// A shell in the same VM times the command without Sandtrail.
			result, _, err := run(job.Job{Cmd: fmt.Sprintf(
				`for i in $(seq %d); do began=${EPOCHREALTIME/./}; %s > /dev/null; echo $((${EPOCHREALTIME/./} - began)); done`, each, command)})
			for field := range strings.FieldsSeq(result.Stdout) {
				microseconds, parseErr := strconv.Atoi(field)
				bare, err = append(bare, time.Duration(microseconds)*time.Microsecond), cmp.Or(err, parseErr)
			}
			for i := 0; i < each && err == nil; i++ {
				var took time.Duration
				_, took, err = run(asJob)
				jobs = append(jobs, took)
			}
			if err != nil {
				return err
			}
		}
		report(command+" in a warm VM: bare, as a job", "%.1f ms, %.1f ms, %.2f times",
			milliseconds(median(bare)), milliseconds(median(jobs)), median(jobs).Seconds()/median(bare).Seconds())
	}
	return nil
}
