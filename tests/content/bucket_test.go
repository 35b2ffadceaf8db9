package content_test

import (
	"strings"
	"syscall"
	"testing"

	"github.com/minio/minio-go/v7"

	"github.com/sandtrail/sandtrail/client"
	"github.com/sandtrail/sandtrail/internal/dev/testenv"
	"github.com/sandtrail/sandtrail/job"
)

func TestInABlobStore(t *testing.T) { conform(t, newRig(t, true)) }

func (r *rig) restartBlobStore() {
	r.T.Helper()
	server, err := r.bucket.Start(r.T.Context())
	testenv.Must(r.T, err)
	r.T.Cleanup(server.Stop)
	r.server = server
}

// TestOperatingABlobStore adds a blob store to a fleet, takes it away, and restores a copy of it.
func TestOperatingABlobStore(t *testing.T) {
	r := newRig(t, true)
	without, c := r.With("SANDTRAIL_BLOBS_URL="), r.direct("default")
	oldWorker := without.Worker("run")
	counting := func() job.Job { return job.Job{Cmd: "wc -c", Stdin: random(100 * job.KiB)} }
	earlier := counting()
	r.run(r.Client, earlier, job.Succeeded)

	later, err := c.Submit(t.Context(), counting())
	testenv.Must(t, err)
	testenv.Await(t, "a worker without the blob store to pass the job over", func() bool {
		return strings.Contains(without.OK("worker", "status"), "blobs.url")
	})
	oldWorker.Signal(syscall.SIGTERM)
	oldWorker.Wait()
	r.as("worker").Worker("run")
	if got := r.Result(later).Stdout + r.run(c, earlier, job.Succeeded).Stdout; got != "102400\n102400\n" || r.count("sandtrail.parts") != 1 || r.objects() != 2 {
		t.Errorf("got %q from content in both stores, with %d objects", got, r.objects())
	}
	expect(t, r.verify(), 0, "")
	expect(t, without.Run("audit", "verify"), 2, "blobs.url")

	// An empty bucket is refused. One with copies of the objects, as a backup has them, takes the place of the first.
	restored := r.bucket
	restored.Bucket = "restored"
	moved := r.With("SANDTRAIL_BLOBS_URL=" + restored.URL())
	testenv.Must(t, r.s3().MakeBucket(t.Context(), restored.Bucket, minio.MakeBucketOptions{}))
	expect(t, moved.Run("worker", "run"), 1, "must name the fleet's blob store")
	expect(t, moved.Run("audit", "verify"), 2, "must name the fleet's blob store")
	for object := range r.s3().ListObjects(t.Context(), r.bucket.Bucket, minio.ListObjectsOptions{Recursive: true}) {
		_, err := r.s3().CopyObject(t.Context(),
			minio.CopyDestOptions{Bucket: restored.Bucket, Object: object.Key}, minio.CopySrcOptions{Bucket: r.bucket.Bucket, Object: object.Key})
		testenv.Must(t, err)
	}
	expect(t, moved.Run("audit", "verify"), 0, "")

	// While the store is away, nothing that needs it is accepted or called erased, and a running job keeps its files.
	r.server.Stop()
	if _, err := c.Submit(t.Context(), counting()); err == nil || strings.Contains(err.Error(), r.bucket.Password) {
		t.Errorf("a submission: %v", err)
	}
	expect(t, r.Run("audit", "verify"), 2, "blob store")
	expect(t, r.Run("audit", "erase", later.String(), "--reason", "test"), 1, "still in the blob store")
	writer := r.Submit(job.Job{Cmd: "head -c 100K /dev/urandom >out", Outputs: []string{"out"}})
	testenv.Await(t, "the worker to try an upload", func() bool { return r.count("sandtrail.unlinked_objects") > 2 })
	r.restartBlobStore()
	if result, err := c.Wait(r.patient(), writer); err != nil || result.Attempt != 1 || len(result.FilesBase64["out"]) != 100<<10 {
		t.Errorf("attempt %d ended as %s: %v", result.Attempt, result.Status, err)
	}
	if r.Run("audit", "erase", later.String(), "--reason", "test"); r.objects() != 2 {
		t.Errorf("after a second erasure there are %d objects, and the other jobs have 2", r.objects())
	}
}

func TestBadBlobStoreURLsAreNamed(t *testing.T) {
	t.Parallel()
	f := testenv.NewFleet(t, "AWS_ACCESS_KEY_ID=", "AWS_SECRET_ACCESS_KEY=")
	for url, want := range map[string]string{
		"s3://key:hunter2@bucket":                     "must be like https://",
		"http://key:hunter2/x@127.0.0.1:1/bucket":     "written as %2F",
		"http://key:hunter2@127.0.0.1:1":              "must name a bucket",
		"http://key:hunter2@127.0.0.1:1/bucket?ssl=1": "no parameter but region",
		"http://127.0.0.1:1/bucket":                   "needs KEY:SECRET@",
	} {
		out := f.With("SANDTRAIL_BLOBS_URL="+url).Run("audit", "list")
		if out.Code == 0 || !strings.Contains(out.Stderr, "blobs.url") || !strings.Contains(out.Stderr, want) || strings.Contains(out.Stderr, "hunter2") {
			t.Errorf("%s: exit code %d: %s", url, out.Code, out.Stderr)
		}
	}
}

// A confined role keeps content in the blob store, and an erasure takes that and the snapshots from there.
func TestErasingAWorkspaceEmptiesTheBlobStore(t *testing.T) {
	r := newRig(t, true)
	url := testenv.ConfinedLogin(t, r.Store, r.DatabaseURL, "own")
	r.as("worker").Worker("run")
	c := r.open(client.Config{DatabaseURL: url, RedisURL: r.RedisURL, BlobsURL: r.blobsURL, Tenant: "own"})
	r.run(c, job.Job{Workspace: "w", Cmd: "cat > kept", Stdin: random(300 * job.KiB), Labels: map[string]string{"subject": "s"}}, job.Succeeded)
	if _, err := c.Workspace("w").Snapshot(r.patient()); err != nil || r.objects() < 2 {
		t.Fatalf("there are %d objects: %v", r.objects(), err)
	}
	expect(t, r.With("SANDTRAIL_DATABASE_URL="+url).Run("enqueue", "run", "--cmd", "true"), 125, "is confined to the tenant own")
	expect(t, r.as("eraser").Run("audit", "erase", "--label", "subject=s", "--reason", "asked"), 0, "")
	if r.objects() != 0 {
		t.Errorf("%d objects are left", r.objects())
	}
}
