package main

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/sandtrail/sandtrail/internal/dev/devstack"
	"github.com/sandtrail/sandtrail/job"
)

func init() {
	scenarios = append(scenarios,
		scenario{"test-data", withStack(largeTestData)}, scenario{"gigabyte", withAPI(gigabyte)}, scenario{"gigabyte-s3", gigabyteInBlobStore})
}

func writeRandomFile(path string, size job.Size) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	_, err = io.CopyN(file, rand.Reader, int64(size))
	return errors.Join(err, file.Close())
}

// randomBytes returns content that nothing has stored yet, and that does not compress.
func randomBytes(size job.Size) []byte {
	content := make([]byte, size)
	_, _ = rand.Read(content)
	return content
}

// largeTestData grades one program on eight tests, each with 7.5 MB of input and as much output.
func largeTestData(ctx context.Context, s *stack) error {
	const tests, size = 8, 7_500_000
	problem, submission := filepath.Join(s.dir, "problem"), filepath.Join(s.dir, "upper.py")
	err := errors.Join(os.Mkdir(problem, 0o700), os.WriteFile(submission, []byte("print(input().upper())\n"), 0o600))
	for i := range tests {
		line := append(base64.StdEncoding.AppendEncode(nil, randomBytes(size/4*3)), '\n')
		name := filepath.Join(problem, fmt.Sprint(i))
		err = errors.Join(err, os.WriteFile(name+".in", line, 0o600), os.WriteFile(name+".ans", bytes.ToUpper(line), 0o600))
	}
	if err != nil {
		return err
	}
	var printed bytes.Buffer
	took, producer, err := s.enqueue(ctx, &printed, "grade", "--json", "--time-limit", "10s", problem, submission)
	worker, peakErr := s.peakMemory()
	if err := errors.Join(err, peakErr); err != nil || bytes.Count(printed.Bytes(), []byte(`"verdict":"AC"`)) <= tests {
		return errors.Join(err, fmt.Errorf("enqueue grade printed %.500q", &printed))
	}
	report("120 MB of test data", "%.1f s; peaks: enqueue %.0f MiB, worker %.0f MiB", took.Seconds(), producer, worker)
	return nil
}

// gigabyte sends a file of 1 GiB to a job, and gets another back, both directly and over HTTP.
func gigabyte(ctx context.Context, direct, api *stack) error {
	in, out := filepath.Join(direct.dir, "in", "data"), filepath.Join(direct.dir, "out", "data")
	for i, via := range []*stack{direct, api} {
		if err := writeRandomFile(in, job.GiB); err != nil {
			return err
		}
		var printed bytes.Buffer
		took, producer, err := via.enqueue(ctx, &printed, "run", "--cmd", "printf changed 1<>data; sha256sum <data", "--stdin", "",
			"--files", filepath.Dir(in), "--output", "data", "--out", filepath.Dir(out), "--memory", "3GiB", "--wall", "5m")
		if err != nil {
			return err
		}
		returned, err := job.FileBlob(out)
		worker, workerErr := direct.peakMemory()
		server, serverErr := api.peakMemory()
		if err := errors.Join(err, workerErr, serverErr); err != nil || returned.Size != int64(job.GiB) || printed.String() != returned.SHA256+"  -\n" {
			return errors.Join(err, errors.New("the file did not come back whole"))
		}
		report("1 GiB in and 1 GiB out, "+[]string{"direct", "over HTTP"}[i], "%.0f s; peaks: enqueue %.0f MiB, worker %.0f MiB, API %.0f MiB",
			took.Seconds(), producer, worker, server)
	}
	return nil
}

func gigabyteInBlobStore(ctx context.Context) error {
	dir, err := os.MkdirTemp("", "sandtrail-bench-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	bucket, err := devstack.NewMinIO(".", filepath.Join(dir, "minio"))
	if err != nil {
		return err
	}
	server, err := bucket.Start(ctx)
	if err != nil {
		return err
	}
	defer server.Stop()
	return withAPI(func(ctx context.Context, direct, api *stack) error {
		direct.env["SANDTRAIL_BLOBS_URL"] = bucket.URL()
		return gigabyte(ctx, direct, api)
	}, "SANDTRAIL_BLOBS_URL="+bucket.URL())(ctx)
}
