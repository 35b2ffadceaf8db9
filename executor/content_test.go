package executor_test

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"runtime"
	"strings"
	"sync"
	"testing"
	"testing/iotest"
	"time"

	"github.com/sandtrail/sandtrail/executor"
	"github.com/sandtrail/sandtrail/job"
)

// blobStore serves Task.Content, and counts what was fetched.
type blobStore struct {
	mu      sync.Mutex
	sources map[string]func() io.Reader
	fetched int
}

func blobOf(content io.Reader) (executor.Blob, error) {
	hash := sha256.New()
	size, err := io.Copy(hash, content)
	return executor.Blob{SHA256: fmt.Sprintf("%x", hash.Sum(nil)), Size: size}, err
}

func (s *blobStore) add(source func() io.Reader) executor.Blob {
	blob, _ := blobOf(source())
	if s.sources == nil {
		s.sources = map[string]func() io.Reader{}
	}
	s.sources[blob.SHA256] = source
	return blob
}

func (s *blobStore) addText(text string) executor.Blob {
	return s.add(func() io.Reader { return strings.NewReader(text) })
}

func (s *blobStore) open(_ context.Context, blob executor.Blob) (io.ReadCloser, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.fetched++
	return io.NopCloser(s.sources[blob.SHA256]()), nil
}

func noise(size job.Size) func() io.Reader {
	return func() io.Reader { return io.LimitReader(rand.NewChaCha8([32]byte{1}), int64(size)) }
}

// hashingSink is an executor.FileSink that keeps only the hash of each file.
type hashingSink struct {
	*transcript
	blobs   map[string]executor.Blob
	refusal error
}

func (s *hashingSink) WriteFile(path string, content io.Reader) (err error) {
	if s.refusal == nil {
		s.blobs[path], err = blobOf(content)
	}
	return errors.Join(s.refusal, err)
}

func newHashingSink() *hashingSink {
	return &hashingSink{transcript: new(transcript), blobs: map[string]executor.Blob{}}
}

var contentConformance = map[string]func(*testing.T, rig){
	"blobs go in, and files stream out masked": func(t *testing.T, r rig) {
		var store blobStore
		large, empty := store.add(noise(job.MiB)), store.addText("")
		task := r.task(t, job.Job{
			Cmd: `./tool; cat > copy; (head -c 65530 /dev/zero; echo $T) > secret; truncate -s 3M z`, Outputs: []string{"d", "copy", "secret", "z"},
			Secrets: map[string]string{"T": canary},
		})
		task.Content, task.Stdin, task.MaxOutputFiles = store.open, &large, 3*job.MiB
		task.Inputs = map[string]executor.Blob{"tool": store.addText("#!/bin/bash\necho tool"), "./d/large": large, "d/empty": empty}
		sink := newHashingSink()
		outcome, err := r.Run(t.Context(), task, sink)
		want := map[string]executor.Blob{"copy": large, "d/large": large, "d/empty": empty, "secret": store.addText(strings.Repeat("\x00", 65530) + "***\n")}
		if err != nil || sink.stdout() != "tool\n" || fmt.Sprint(sink.blobs) != fmt.Sprint(want) || len(outcome.SkippedFiles) != 1 || sink.files != nil {
			t.Errorf("got %+v, %v, stdout %q, files %v", outcome, err, sink.stdout(), sink.blobs)
		}
	},
}

func TestAProgramNeverSeesDamagedContent(t *testing.T) {
	t.Parallel()
	r := newRig(t, dockerBackend(t), executor.Options{})
	var (
		store     blobStore
		workspace executor.Workspace
	)
	defer r.CloseWorkspace(&workspace)
	const size = 128 * job.KiB
	blob := store.add(noise(size))
	for name, source := range map[string]func() io.Reader{
		"short": noise(size - 1), "long": noise(size + 1), "changed": func() io.Reader { return io.MultiReader(noise(size-1)(), strings.NewReader("?")) },
		"unreadable": func() io.Reader { return io.MultiReader(noise(size/2)(), iotest.ErrReader(io.ErrUnexpectedEOF)) },
	} {
		store.sources[blob.SHA256] = source
		for way, attach := range map[string]func(*executor.Task){
			"file":  func(task *executor.Task) { task.Inputs = map[string]executor.Blob{"f": blob} },
			"stdin": func(task *executor.Task) { task.Stdin = &blob },
			"answer": func(task *executor.Task) {
				task.Job.Tests, task.TestSizes = []job.Test{{Expected: blob.SHA256}}, map[string]int64{blob.SHA256: blob.Size}
			},
			"workspace": func(task *executor.Task) {
				task.Inputs, task.Workspace = map[string]executor.Blob{"f": blob}, &workspace
			},
		} {
			task, out := r.task(t, job.Job{Cmd: "echo ran"}), new(transcript)
			task.Content = store.open
			attach(&task)
			outcome, err := r.Run(t.Context(), task, out)
			refused := err == nil && outcome.Status == job.Error && strings.Contains(outcome.Message, blob.SHA256+" does not have its recorded hash")
			if name == "unreadable" {
				refused = errors.Is(err, io.ErrUnexpectedEOF)
			}
			if !refused || out.stdout() != "" {
				t.Errorf("%s %s: got %+v, %v, stdout %q", name, way, outcome, err, out.stdout())
			}
		}
	}

	// Nor does a sink's failure cost the workspace.
	task, sink := r.task(t, job.Job{Cmd: "ls; head -c 1M /dev/zero | tee a > b", Outputs: []string{"*"}}), newHashingSink()
	task.Workspace, sink.refusal = &workspace, io.ErrShortWrite
	if _, err := r.Run(t.Context(), task, sink); !errors.Is(err, io.ErrShortWrite) || !workspace.Alive() || sink.stdout() != "" {
		t.Errorf("got %v, stdout %q, and the workspace is alive: %v", err, sink.stdout(), workspace.Alive())
	}
}

func TestCancellingInterruptsAFetch(t *testing.T) {
	t.Parallel()
	r := newRig(t, dockerBackend(t), executor.Options{})
	ctx, cancel := context.WithCancel(t.Context())
	task := r.task(t, job.Job{Cmd: "true"})
	task.Inputs = map[string]executor.Blob{"f": {SHA256: "0", Size: 1}}
	task.Content = func(ctx context.Context, _ executor.Blob) (io.ReadCloser, error) {
		cancel()
		return nil, ctx.Err()
	}
	if outcome, err := r.Run(ctx, task, new(transcript)); err != nil || outcome.Status != job.Cancelled {
		t.Errorf("got %+v, %v", outcome, err)
	}
}

// heapGrowth returns the most by which the live heap grew while work ran.
func heapGrowth(work func()) job.Size {
	live := func() job.Size {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return job.Size(stats.HeapAlloc)
	}
	before, done := live(), make(chan struct{})
	go func() {
		defer close(done)
		work()
	}()
	for peak := before; ; peak = max(peak, live()) {
		select {
		case <-done:
			return peak - before
		case <-time.After(20 * time.Millisecond):
		}
	}
}

// This test is not parallel, since it measures the whole process.
func TestLargeContentTakesLittleMemory(t *testing.T) {
	r := newRig(t, dockerBackend(t), executor.Options{CacheDir: t.TempDir()})
	r.run(t, job.Job{Cmd: "true"}) // The first box is given the guest, from memory.
	const size = 80 * job.MiB
	var store blobStore
	blob, limits := store.add(noise(size)), job.Limits{Output: size, Memory: job.GiB}

	files := r.task(t, job.Job{Setup: "true", Code: "cmp in - && mv in out", Outputs: []string{"out"}, Limits: limits, Secrets: map[string]string{"T": canary}})
	files.Runtime.Compile = []string{"test", "-s", "in"}
	files.Inputs, files.Stdin = map[string]executor.Blob{"in": blob}, &blob
	graded := r.task(t, job.Job{Cmd: "cat", Tests: []job.Test{{Stdin: blob.SHA256, Expected: blob.SHA256}}, Limits: limits})
	graded.TestSizes = map[string]int64{blob.SHA256: blob.Size}

	for name, task := range map[string]executor.Task{"files": files, "graded": graded} {
		sink := newHashingSink()
		task.Content = store.open
		grown := heapGrowth(func() {
			outcome, err := r.Run(t.Context(), task, sink)
			if err != nil || outcome.Status != job.Succeeded || name == "files" && sink.blobs["out"] != blob {
				t.Errorf("%s: got %+v, %v, files %v", name, outcome, err, sink.blobs)
			}
		})
		if grown > size/8 {
			t.Errorf("%s: the heap grew by %d bytes for content of %v", name, grown, size)
		}
	}
	if store.fetched != 1 {
		t.Errorf("the content was fetched %d times", store.fetched)
	}
}
