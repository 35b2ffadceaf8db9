package devstack

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
)

const minioUser = "sandtrail"

// MinIO is a private S3-compatible server that keeps its data across restarts.
type MinIO struct {
	// Program is the path of the server.
	Program  string
	Dir      string
	Port     int
	Password string
	// Bucket is made if it is missing.
	Bucket string
}

// NewMinIO describes a server with its data in dir. It prefers the program that `make setup` installs in a checkout.
func NewMinIO(checkout, dir string) (m MinIO, err error) {
	m = MinIO{Dir: dir, Password: rand.Text(), Bucket: "content"}
	if m.Program, err = exec.LookPath(filepath.Join(checkout, ".tools", "minio", "bin", "minio")); err != nil {
		if m.Program, err = exec.LookPath("minio"); err != nil {
			return m, errors.New("no MinIO server is installed; run `make setup`, or put the program minio on the PATH")
		}
	}
	m.Port, err = FreePort(0)
	return m, err
}

// URL is the bucket's, as the setting blobs.url takes it.
func (m MinIO) URL() string {
	return fmt.Sprintf("http://%s:%s@%s/%s", minioUser, m.Password, Loopback(m.Port), m.Bucket)
}

// Client connects to the server.
func (m MinIO) Client() (*minio.Client, error) {
	return minio.New(Loopback(m.Port), &minio.Options{Creds: credentials.NewStaticV4(minioUser, m.Password, ""), MaxRetries: 1})
}

// Start runs the server, without its console and its check for updates.
func (m MinIO) Start(ctx context.Context) (*Process, error) {
	client, err := m.Client()
	if err != nil {
		return nil, err
	} else if err := os.MkdirAll(m.Dir, 0o700); err != nil {
		return nil, err
	}
	command := exec.Command(m.Program, "server", "--quiet", "--address", Loopback(m.Port), m.Dir) //nolint:noctx // Process.Stop ends it.
	command.Env = []string{
		"HOME=" + m.Dir + ".home", "MINIO_ROOT_USER=" + minioUser, "MINIO_ROOT_PASSWORD=" + m.Password, "MINIO_BROWSER=off", "MINIO_UPDATE=off",
	}
	return launch(ctx, "MinIO", m.Dir+".log", command, syscall.SIGTERM, func(ctx context.Context) error {
		if exists, err := client.BucketExists(ctx, m.Bucket); exists || err != nil {
			return err
		}
		return client.MakeBucket(ctx, m.Bucket, minio.MakeBucketOptions{})
	})
}
