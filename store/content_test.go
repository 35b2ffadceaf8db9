package store_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/sandtrail/sandtrail/internal/dev/testenv"
	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/store"
)

func noise(seed byte, size int) string {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(data)
	return string(data)
}

func (d fixture) count(from string) int {
	return testenv.Query[int](d.t, d.Store, "SELECT count(*) FROM "+from)
}

func TestContentOfAnySizeComesBack(t *testing.T) {
	d := newFixture(t)
	rapid.Check(t, func(t *rapid.T) {
		size := rapid.SampledFrom([]int{2, 64 << 10, 1 << 20, 2 << 20}).Draw(t, "near") + rapid.IntRange(-2, 2).Draw(t, "by")
		content := noise(rapid.Byte().Draw(t, "seed"), size)
		blob := job.StringBlob(content)
		if err := d.Upload(t.Context(), "tenant", []job.Blob{blob}); err != nil {
			t.Fatal(err)
		}
		if got, err := d.Blob("tenant", blob.SHA256, blob.Size).Bytes(t.Context()); err != nil || string(got) != content {
			t.Fatalf("got other bytes: %v", err)
		}
		if _, err := d.Blob("other", blob.SHA256, blob.Size).Bytes(t.Context()); !errors.Is(err, store.ErrNoContent) {
			t.Fatalf("another tenant read it: %v", err)
		}
	})
}

// More downloads are open than the pool has connections, or than there is memory for their pieces.
func TestStalledDownloadsHoldUpNoOther(t *testing.T) {
	d := newFixture(t)
	content := noise(1, 1<<20+9)
	blob := job.StringBlob(content)
	// This is how a released producer stores it.
	testenv.Query[string](t, d.Store, "SELECT sandtrail.put_blobs('tenant', ARRAY[$1], ARRAY[$2::bytea])::text", blob.SHA256, []byte(content))
	var downloads []io.ReadCloser
	for range 40 {
		download, err := d.Blob("tenant", blob.SHA256, blob.Size).Open(t.Context())
		testenv.Must(t, err)
		downloads = append(downloads, download)
	}
	for i, download := range downloads {
		got, err := io.ReadAll(download)
		if _ = download.Close(); err != nil || string(got) != content {
			t.Fatalf("download %d got other bytes: %v", i, err)
		}
	}
}

func TestUploadsThatNoJobTakesUpExpire(t *testing.T) {
	d := newFixture(t)
	used, small, large := job.StringBlob(noise(1, 100<<10)), job.StringBlob("small"), job.StringBlob(noise(2, 100<<10))
	testenv.Must(t, d.Upload(t.Context(), "tenant", []job.Blob{used, small, large}))
	d.submit(job.Job{Cmd: ":", StdinBlob: &job.Blob{SHA256: used.SHA256, Size: used.Size}})
	broken := job.StringBlob(noise(3, 3<<20))
	broken.Open = job.StringBlob(noise(3, 2<<20)).Open
	if err := d.Upload(t.Context(), "tenant", []job.Blob{broken}); err == nil {
		t.Error("content that ends early was stored")
	}
	state := func() string {
		testenv.Must(t, errors.Join(d.ExpireUploads(t.Context()), d.DeleteObjects(t.Context())))
		return fmt.Sprint(d.count("audit.contents"), d.count("sandtrail.contents"), d.count("sandtrail.unlinked_objects"))
	}
	if got := state(); got != "2 4 1" {
		t.Errorf("contents on the record, all contents, and unfinished objects: %s", got)
	}
	_, err := d.DB().Exec(t.Context(), "UPDATE sandtrail.uploads SET expires_at = now(); UPDATE sandtrail.unlinked_objects SET delete_at = now()")
	if got := state(); err != nil || got != "2 2 0" || d.count("sandtrail.parts") != 1 {
		t.Errorf("a day later: %s, with %d parts: %v", got, d.count("sandtrail.parts"), err)
	}
}

func (d fixture) erase(id job.ID) {
	if fate := testenv.Query[string](d.t, d.Store, "SELECT o_fate FROM sandtrail.remove('erased', 'tenant', ARRAY[$1::uuid], 'a', 'r')", id); fate != "erased" {
		d.t.Fatalf("the job is %s", fate)
	}
}

func TestErasureReachesTheFilesOfALostAttempt(t *testing.T) {
	d := newFixture(t)
	a := d.claim(d.submit(job.Job{Cmd: ":", Attempts: 1}))
	testenv.Must(t, d.UploadOutputs(t.Context(), a, map[string]job.Blob{"small": job.StringBlob("x"), "large": job.StringBlob(noise(1, 100<<10))}))
	testenv.Must(t, d.Report(t.Context(), a, store.Report{Loss: &store.Loss{Reason: "test", Spend: true}}))
	if d.erase(a.ID); d.count("sandtrail.contents")+d.count("sandtrail.parts")+d.count("sandtrail.uploads") > 0 {
		t.Errorf("%d contents and %d parts are left", d.count("sandtrail.contents"), d.count("sandtrail.parts"))
	}
}

func TestSubmitUploadsAgainWhatAnErasureTook(t *testing.T) {
	d := newFixture(t)
	shared, fresh := job.StringBlob(noise(1, 100<<10)), job.StringBlob(noise(2, 100<<10))
	earlier := d.claim(d.submit(job.Job{Cmd: "earlier", StdinBlob: &shared}))
	d.end(earlier, job.Succeeded)
	// The fresh content is opened after the shared one has been found, and before the job is committed.
	open := fresh.Open
	fresh.Open = func(ctx context.Context) (io.ReadCloser, error) {
		d.erase(earlier.ID)
		return open(ctx)
	}
	stored, _, err := d.Stored(t.Context(), d.submit(job.Job{Cmd: ":", StdinBlob: &shared, FileBlobs: map[string]job.Blob{"f": fresh}}))
	if err != nil || stored.Stdin != noise(1, 100<<10) || stored.Files["f"] != noise(2, 100<<10) {
		t.Errorf("the job does not have its content: %v", err)
	}
}

func TestAClaimCarriesLittleContent(t *testing.T) {
	d := newFixture(t)
	j := job.Job{Cmd: ":", Stdin: noise(1, 1<<20), Files: map[string]string{"large": noise(2, 1<<20)}}
	for i := range 100 {
		j.Files[fmt.Sprint(i)] = strings.Repeat(fmt.Sprint(i), 8000)
	}
	carried := testenv.Query[int](t, d.Store, "SELECT sum(length(b)) FROM sandtrail.claimed_contents('tenant', $1), unnest(o_blobs) AS b", d.submit(j))
	if carried > 256<<10 {
		t.Errorf("a claim carries %d bytes", carried)
	}
}

func TestALargeGradeComesBack(t *testing.T) {
	d := newFixture(t)
	a, grade := d.claim(d.submit(job.Job{Cmd: ":"})), job.Grade{Verdict: job.Accepted, Tests: make([]job.TestResult, 1000)}
	testenv.Must(t, d.Report(t.Context(), a, store.Report{Outcome: &job.Outcome{Status: job.Succeeded, Grade: grade}}))
	if got := d.result(a.ID); len(got.Tests) != len(grade.Tests) {
		t.Errorf("got %d tests", len(got.Tests))
	}
}
