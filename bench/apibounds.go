package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sync/errgroup"

	"github.com/sandtrail/sandtrail/job"
)

func init() {
	scenarios = append(scenarios,
		scenario{"api-downloads", withAPI(slowDownloads, "SANDTRAIL_API_STREAMS_PER_KEY=5000")},
		scenario{"api-results", withAPI(largeResults)},
		scenario{"api-long-list", withAPI(longList)}, scenario{"api-frozen", withAPI(frozenDatabase)})
}

var errTooMany = errors.New("got 429 Too Many Requests")

// request takes "METHOD /path", and returns the body of an answer that has the wanted status.
func (s *stack) request(ctx context.Context, line, body string, status int) (io.ReadCloser, error) {
	method, path, _ := strings.Cut(line, " ")
	request, err := http.NewRequestWithContext(ctx, method, s.env["SANDTRAIL_API_URL"]+path, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer "+s.env["SANDTRAIL_API_KEY"])
	response, err := http.DefaultClient.Do(request)
	switch {
	case err != nil:
		return nil, err
	case response.StatusCode == http.StatusTooManyRequests:
		return nil, errors.Join(errTooMany, response.Body.Close())
	case response.StatusCode != status:
		return nil, errors.Join(fmt.Errorf("%s: got %s", line, response.Status), response.Body.Close())
	}
	return response.Body, nil
}

// reportPeak prints the time since began, and the process's peak memory.
func (s *stack) reportPeak(what string, began time.Time) error {
	peak, err := s.peakMemory()
	report(what, "%.2f s, the API's peak %.0f MiB", time.Since(began).Seconds(), peak)
	return err
}

// slowDownloads has many clients read the start of one file at 64 KiB a second. None leaves before all are done.
// Their key may take all of the server's streams.
func slowDownloads(ctx context.Context, direct, api *stack) error {
	const piece, pieces = 64 << 10, 10
	id, err := direct.client.Submit(ctx, job.Job{Cmd: ":", Files: map[string]string{"in": string(randomBytes(60 * job.MiB))}})
	if err != nil {
		return err
	}
	for _, clients := range []int{30, 2000} {
		var (
			downloads errgroup.Group
			refused   atomic.Int32
		)
		began := time.Now()
		open, hangUp := context.WithCancel(ctx)
		for range clients {
			downloads.Go(func() error {
				body, err := api.request(open, "GET /v1/jobs/"+id.String()+"/files/in?role=input", "", http.StatusOK)
				if errors.Is(err, errTooMany) {
					refused.Add(1)
					return nil
				}
				for i := 0; i < pieces && err == nil; i++ {
					time.Sleep(time.Second)
					_, err = io.CopyN(io.Discard, body, piece)
				}
				return err
			})
		}
		err := downloads.Wait()
		hangUp()
		if err := errors.Join(err, api.reportPeak(fmt.Sprintf("%d slow downloads of 60 MiB, %d refused", clients, refused.Load()), began)); err != nil {
			return err
		}
	}
	return nil
}

// largeResults asks for one graded job 256 times in one request. The API reads and sends each as it would another job's.
func largeResults(ctx context.Context, direct, api *stack) error {
	const page = 256
	graded, err := direct.client.Run(ctx, job.Job{Cmd: ":", Tests: make([]job.Test, job.MaxTests)})
	if err := errors.Join(err, succeeded(graded)); err != nil {
		return err
	}
	began, tests := time.Now(), 0
	for result, err := range api.client.Results(ctx, slices.Repeat([]job.ID{graded.ID}, page)) {
		if tests += len(result.Tests); err != nil {
			return err
		}
	}
	if tests != page*job.MaxTests {
		return fmt.Errorf("the results have %d tests", tests)
	}
	return api.reportPeak("256 results with 10,000 tests each", began)
}

func longList(ctx context.Context, _, api *stack) error {
	text := `{"cmd": ":", "args": [` + strings.Repeat(`"",`, 20<<20) + `""]}`
	began := time.Now()
	body, err := api.request(ctx, "POST /v1/jobs", text, http.StatusUnprocessableEntity)
	if err != nil {
		return err
	}
	return errors.Join(body.Close(), api.reportPeak("refusing 60 MiB of empty args", began))
}

// signalPostgres signals the stack's server and then all of its children.
func (s *stack) signalPostgres(signal syscall.Signal) error {
	var server int
	text, err := os.ReadFile(filepath.Join(s.dir, "stack", "postgres", "postmaster.pid"))
	if _, scanErr := fmt.Sscan(string(text), &server); err != nil || scanErr != nil {
		return errors.Join(err, scanErr)
	} else if err := syscall.Kill(server, signal); err != nil {
		return err
	}
	processes, err := procfs.AllProcs()
	for _, process := range processes {
		if stat, err := process.Stat(); err == nil && stat.PPID == server {
			_ = syscall.Kill(process.PID, signal) // It may have just ended.
		}
	}
	return err
}

// frozenDatabase stops Postgres's processes, and sends a job every 100 ms for 8 s.
func frozenDatabase(ctx context.Context, direct, api *stack) (err error) {
	defer func() { err = errors.Join(err, direct.signalPostgres(syscall.SIGCONT)) }()
	if err := direct.signalPostgres(syscall.SIGSTOP); err != nil {
		return err
	}
	var requests errgroup.Group
	waits := make([]time.Duration, 80)
	for i := range waits {
		requests.Go(func() error {
			began := time.Now()
			body, err := api.request(ctx, "POST /v1/jobs", `{"cmd": ":"}`, http.StatusServiceUnavailable)
			if waits[i] = time.Since(began); err != nil {
				return err
			}
			return body.Close()
		})
		time.Sleep(100 * time.Millisecond)
	}
	if err := requests.Wait(); err != nil {
		return err
	}
	reportDelays("503 while Postgres is frozen", waits)
	return nil
}
