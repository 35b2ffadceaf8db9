package dataset

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/sandtrail/sandtrail/job"
)

// scratch keeps test data in one temporary file, since a data set may have gigabytes of it. It must be closed.
type scratch struct {
	file *os.File
	size int64
}

// add returns a blob that can be read until the scratch is closed.
func (s *scratch) add(data []byte) (_ *job.Blob, err error) {
	if s.file == nil {
		if s.file, err = os.CreateTemp("", "sandtrail-tests-"); err != nil {
			return nil, fmt.Errorf("keep the test data: %w", err)
		}
		// Where an open file can be removed, not even a killed process leaves it behind.
		_ = os.Remove(s.file.Name())
	}
	if _, err := s.file.Write(data); err != nil {
		return nil, fmt.Errorf("keep the test data: %w", err)
	}
	start, size := s.size, int64(len(data))
	s.size += size
	blob, err := job.NewBlob(context.Background(), func(context.Context) (io.ReadCloser, error) {
		return io.NopCloser(io.NewSectionReader(s.file, start, size)), nil
	})
	return &blob, err
}

func (s *scratch) close() error {
	if s.file == nil {
		return nil
	}
	closeErr := s.file.Close()
	if err := os.Remove(s.file.Name()); !errors.Is(err, os.ErrNotExist) {
		return errors.Join(closeErr, err)
	}
	return closeErr
}
