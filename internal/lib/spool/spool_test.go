package spool_test

import (
	"bytes"
	"crypto/rand"
	"io"
	"os"
	"testing"
	"testing/iotest"

	"github.com/sandtrail/sandtrail/internal/lib/spool"
)

func TestReadAt(t *testing.T) {
	content := make([]byte, 5000)
	_, _ = rand.Read(content)
	for name, memoryLimit := range map[string]int{"in memory": len(content), "in the file and in memory": 1000} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			s := spool.New(dir, memoryLimit)
			defer s.Close()
			for _, part := range [][]byte{content[:3001], content[3001:]} {
				if _, err := s.Write(part); err != nil {
					t.Fatal(err)
				}
			}
			if err := iotest.TestReader(io.NewSectionReader(s, 0, s.Size()), content); err != nil {
				t.Error(err)
			}
			end := make([]byte, 10)
			if n, err := s.ReadAt(end, s.Size()-4); err != io.EOF || !bytes.Equal(end[:n], content[len(content)-4:]) { //nolint:errorlint // Readers return the bare value.
				t.Errorf("across the end: %d bytes and %v", n, err)
			}
			if files, err := os.ReadDir(dir); err != nil || len(files) > 0 {
				t.Errorf("files with a name: %v, %v", files, err)
			}
		})
	}
}
