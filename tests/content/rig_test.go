// Package content_test follows large content from producers to boxes and back, in Postgres and in a real blob store.
package content_test

import (
	"context"
	"crypto/rand"
	"io"
	"net/http"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/minio/minio-go/v7"

	"github.com/sandtrail/sandtrail/client"
	"github.com/sandtrail/sandtrail/internal/api/apikey"
	"github.com/sandtrail/sandtrail/internal/dev/devstack"
	"github.com/sandtrail/sandtrail/internal/dev/testenv"
	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/store"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// ceiling is the fleet's blobs.ceiling.
const ceiling = 4 * job.MiB

// rig is a fleet whose programs each have only their own role.
type rig struct {
	testenv.Fleet
	// bucket and server are set if the fleet has a blob store.
	bucket   devstack.MinIO
	server   *devstack.Process
	blobsURL string
	apiURL   string
}

func newRig(t *testing.T, external bool) *rig {
	t.Parallel()
	r, key := &rig{}, filepath.Join(t.TempDir(), "ledger.key")
	if external {
		r.bucket, r.server = testenv.BlobStore(t)
		r.blobsURL = r.bucket.URL()
	}
	r.Fleet = *testenv.NewFleet(t, "SANDTRAIL_BLOBS_URL="+r.blobsURL, "SANDTRAIL_BLOBS_CEILING="+ceiling.String(),
		"SANDTRAIL_LEDGER_KEY="+key, "SANDTRAIL_LEDGER_PUBLIC_KEY="+key+".pub")
	r.OK("worker", "keys", "ledger", "create")
	return r
}

// as returns a shell whose commands have one database role.
func (r *rig) as(role string) testenv.Shell {
	return r.With("SANDTRAIL_DATABASE_URL=" + testenv.Login(r.T, r.Store, r.DatabaseURL, role))
}

func (r *rig) serve() {
	r.apiURL, _ = r.as("api").API()
}

func (r *rig) open(config client.Config) *client.Client {
	r.T.Helper()
	c, err := client.Open(r.T.Context(), config)
	testenv.Must(r.T, err)
	r.T.Cleanup(func() { _ = c.Close() })
	return c
}

func (r *rig) direct(tenant string) *client.Client {
	url := testenv.Login(r.T, r.Store, r.DatabaseURL, "producer")
	return r.open(client.Config{DatabaseURL: url, RedisURL: r.RedisURL, BlobsURL: r.blobsURL, Tenant: tenant})
}

func (r *rig) key(tenant string) string {
	_, token, err := apikey.Create(r.T.Context(), r.Store, store.APIKey{Tenant: tenant, Actor: "ada", Scopes: apikey.Scopes})
	testenv.Must(r.T, err)
	return token
}

func (r *rig) remote(tenant string) *client.Client {
	return r.open(client.Config{APIURL: r.apiURL, APIKey: r.key(tenant)})
}

// request takes "METHOD /path". The error is that of reading the answer's body.
func (r *rig) request(tenant, line, mediaType, body string) (status int, answer string, err error) {
	r.T.Helper()
	method, path, _ := strings.Cut(line, " ")
	request, err := http.NewRequestWithContext(r.patient(), method, r.apiURL+path, strings.NewReader(body))
	testenv.Must(r.T, err)
	request.Header.Set("Authorization", "Bearer "+r.key(tenant))
	request.Header.Set("Content-Type", mediaType)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0, "", err
	}
	defer response.Body.Close()
	content, err := io.ReadAll(response.Body)
	return response.StatusCode, string(content), err
}

func (r *rig) patient() context.Context {
	ctx, cancel := context.WithTimeout(r.T.Context(), testenv.Patience)
	r.T.Cleanup(cancel)
	return ctx
}

func (r *rig) run(c *client.Client, j job.Job, want job.Status) job.Result {
	r.T.Helper()
	result, err := c.Run(r.patient(), j)
	if testenv.Must(r.T, err); result.Status != want {
		r.T.Fatalf("the job ended as %s, not %s: %s %.300s", result.Status, want, result.Message, result.Stderr)
	}
	return result
}

func (r *rig) count(from string, args ...any) int {
	r.T.Helper()
	return testenv.Query[int](r.T, r.Store, "SELECT count(*) FROM "+from, args...)
}

func (r *rig) exec(sql string, args ...any) {
	r.T.Helper()
	_, err := r.Store.DB().Exec(r.T.Context(), sql, args...)
	testenv.Must(r.T, err)
}

func (r *rig) s3() *minio.Client {
	c, err := r.bucket.Client()
	testenv.Must(r.T, err)
	return c
}

// objects counts the large contents that are stored anywhere, whether or not the database still names them.
func (r *rig) objects() int {
	r.T.Helper()
	n := r.count("(SELECT DISTINCT object FROM sandtrail.parts) AS o")
	if r.server == nil {
		return n
	}
	for object := range r.s3().ListObjects(r.T.Context(), r.bucket.Bucket, minio.ListObjectsOptions{Recursive: true}) {
		if testenv.Must(r.T, object.Err); !strings.Contains(object.Key, "/marker-") {
			n++
		}
	}
	return n
}

// replace overwrites what is stored for a content of up to 1 MiB. With no data, it deletes that.
func (r *rig) replace(hash, data string) {
	r.T.Helper()
	const object = "(SELECT object FROM sandtrail.contents WHERE sha256 = $1)"
	key := testenv.Query[string](r.T, r.Store, "SELECT id || '/' || "+object+" FROM sandtrail.fleet", hash)
	switch {
	case r.server == nil:
		r.exec("DELETE FROM sandtrail.parts WHERE object = "+object, hash)
		r.exec("INSERT INTO sandtrail.parts SELECT "+object+", 0, $2::bytea WHERE $2::bytea <> ''", hash, []byte(data))
	case data == "":
		testenv.Must(r.T, r.s3().RemoveObject(r.T.Context(), r.bucket.Bucket, key, minio.RemoveObjectOptions{}))
	default:
		_, err := r.s3().PutObject(r.T.Context(), r.bucket.Bucket, key, strings.NewReader(data), int64(len(data)), minio.PutObjectOptions{})
		testenv.Must(r.T, err)
	}
}

func random(size job.Size) string {
	data := make([]byte, size)
	_, _ = rand.Read(data)
	return string(data)
}

// counted returns a blob that counts how often it is opened.
func counted(content string, opens *atomic.Int32) job.Blob {
	blob := job.StringBlob(content)
	open := blob.Open
	blob.Open = func(ctx context.Context) (io.ReadCloser, error) {
		opens.Add(1)
		return open(ctx)
	}
	return blob
}

func expect(t testing.TB, out testenv.Output, code int, text string) {
	t.Helper()
	if out.Code != code || !strings.Contains(out.Stdout+out.Stderr, text) {
		t.Errorf("got exit code %d, want %d with %q:\n%.500s\n%.500s", out.Code, code, text, out.Stdout, out.Stderr)
	}
}
