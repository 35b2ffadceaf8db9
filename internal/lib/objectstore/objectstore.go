// Package objectstore keeps objects in a bucket of an S3-compatible store.
package objectstore

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path"
	"strings"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
	"github.com/minio/minio-go/v7/pkg/s3utils"
)

// idleTimeout is how long the store may send or take nothing in the middle of an object.
const idleTimeout = time.Minute

// ErrNotFound says that the bucket has no such object.
var ErrNotFound = errors.New("no such object")

// Bucket is a bucket, or a folder of one. It is safe for concurrent use.
type Bucket struct {
	client       minio.Core
	name, prefix string
	// shown is the URL without its credentials.
	shown string
}

// Open reads a URL like https://KEY:SECRET@HOST/BUCKET/PREFIX?region=NAME. Without a key in it, the variables
// AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY are used. It makes no request, and its errors never quote the secret.
func Open(address string) (*Bucket, error) {
	u, err := url.Parse(strings.TrimSpace(address))
	if err != nil || (u.Scheme != "http" && u.Scheme != "https") || u.Host == "" {
		return nil, errors.New("must be like https://KEY:SECRET@HOST/BUCKET, with any / in the secret written as %2F")
	}
	name, prefix, _ := strings.Cut(strings.Trim(u.Path, "/"), "/")
	if s3utils.CheckValidBucketName(name) != nil {
		return nil, errors.New("must name a bucket after the host, as in https://HOST/BUCKET")
	}
	query, err := url.ParseQuery(u.RawQuery)
	region := query.Get("region")
	if query.Del("region"); err != nil || len(query) > 0 {
		return nil, errors.New("takes no parameter but region")
	}
	key, secret, token := os.Getenv("AWS_ACCESS_KEY_ID"), os.Getenv("AWS_SECRET_ACCESS_KEY"), os.Getenv("AWS_SESSION_TOKEN")
	if u.User != nil {
		key, token = u.User.Username(), ""
		secret, _ = u.User.Password()
	}
	if key == "" || secret == "" {
		return nil, errors.New("needs KEY:SECRET@ before the host, or the variables AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY")
	}
	client, err := minio.NewCore(u.Host, &minio.Options{
		Creds: credentials.NewStaticV4(key, secret, token), Secure: u.Scheme == "https", Region: region, MaxRetries: 3,
	})
	if err != nil {
		return nil, err
	}
	return &Bucket{client: *client, name: name, prefix: prefix, shown: u.Scheme + "://" + path.Join(u.Host, name, prefix)}, nil
}

// String is the bucket's URL, without credentials.
func (b *Bucket) String() string { return b.shown }

func (b *Bucket) explain(verb, key string, err error) error {
	if err == nil {
		return nil
	} else if minio.ToErrorResponse(err).Code == minio.NoSuchKey {
		err = ErrNotFound
	}
	return fmt.Errorf("%s %s/%s: %w", verb, b, key, err)
}

// Put stores an object in one request, so that a failure leaves no parts behind.
func (b *Bucket) Put(ctx context.Context, key string, content io.Reader, size int64) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	timer := time.AfterFunc(idleTimeout, cancel)
	defer timer.Stop()
	_, err := b.client.Client.PutObject(ctx, b.name, path.Join(b.prefix, key), progressReader{content, timer}, size,
		minio.PutObjectOptions{DisableMultipart: true})
	return b.explain("write", key, err)
}

// progressReader postpones a timer at each read.
type progressReader struct {
	content io.Reader
	timer   *time.Timer
}

func (r progressReader) Read(p []byte) (int, error) {
	r.timer.Reset(idleTimeout)
	return r.content.Read(p)
}

// Get reads an object from an offset to its end. Past the end it reads nothing.
func (b *Bucket) Get(ctx context.Context, key string, offset int64) (io.ReadCloser, error) {
	var options minio.GetObjectOptions
	if offset > 0 {
		_ = options.SetRange(offset, 0) // It refuses only a negative offset.
	}
	ctx, cancel := context.WithCancel(ctx)
	timer := time.AfterFunc(idleTimeout, cancel)
	defer timer.Stop()
	body, _, _, err := b.client.GetObject(ctx, b.name, path.Join(b.prefix, key), options)
	if err != nil {
		if cancel(); minio.ToErrorResponse(err).Code == minio.InvalidRange {
			return http.NoBody, nil
		}
		return nil, b.explain("read", key, err)
	}
	return &download{body, timer, cancel}, nil
}

// download fails a read that takes idleTimeout. The time between reads is not limited.
type download struct {
	body   io.ReadCloser
	timer  *time.Timer
	cancel context.CancelFunc
}

func (d *download) Read(p []byte) (int, error) {
	d.timer.Reset(idleTimeout)
	defer d.timer.Stop()
	return d.body.Read(p)
}

func (d *download) Close() error {
	defer d.cancel()
	return d.body.Close()
}

// Delete removes an object. One that is gone already is no error.
func (b *Bucket) Delete(ctx context.Context, key string) error {
	err := b.explain("delete", key, b.client.RemoveObject(ctx, b.name, path.Join(b.prefix, key), minio.RemoveObjectOptions{}))
	if errors.Is(err, ErrNotFound) {
		return nil
	}
	return err
}
