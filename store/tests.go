package store

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"unsafe"

	"github.com/sandtrail/sandtrail/job"
)

const (
	// roleTest is not sent with a claim: workers fetch test data by hash, and keep it.
	roleTest    FileRole = "test"
	roleChecker FileRole = "checker"
)

// CheckerRequirements is what a worker must know of a custom validator.
type CheckerRequirements struct {
	Runtime string     `json:"runtime"`
	Limits  job.Limits `json:"limits,omitzero"`
}

func checkerRequirements(j job.Job) *CheckerRequirements {
	if v := j.Checker.Program; v != nil {
		return &CheckerRequirements{v.Runtime, v.Limits}
	}
	return nil
}

// mapValidator is mapContents for a custom validator.
func mapValidator(c job.Checker, replace func(role FileRole, path, content string) string) job.Checker {
	if c.Program == nil {
		return c
	}
	v := *c.Program
	if v.Files = make(map[string]string, len(v.Files)); v.Code != "" {
		v.Code = replace(roleChecker, "", v.Code)
	}
	for name, content := range c.Program.Files {
		clean, _ := job.CleanPath(name)
		v.Files[clean] = replace(roleChecker, clean, content)
	}
	c.Program = &v
	return c
}

// mapTests is mapContents for test data. A test's files are named by its number.
func mapTests(j job.Job, replace func(role FileRole, path, content string) string) job.Job {
	j.Tests = slices.Clone(j.Tests)
	for i := range j.Tests {
		if t := &j.Tests[i]; t.Stdin != "" {
			t.Stdin = replace(roleTest, strconv.Itoa(i+1)+".in", t.Stdin)
		}
		if t := &j.Tests[i]; t.Expected != "" {
			t.Expected = replace(roleTest, strconv.Itoa(i+1)+".ans", t.Expected)
		}
	}
	return j
}

// previousTests is the tests of the job before, in one submission. Their data has been hashed and sent.
type previousTests struct {
	job.Job
	byPath map[string]testFile
}

type testFile struct {
	File
	content string
}

// inherit fills in the tests of a job that asks for the same.
func (e *previousTests) inherit(j job.Job) (job.Job, error) {
	if !j.SameTests {
		return j, nil
	} else if err := j.Validate(); err != nil {
		return j, err
	} else if e.Tests == nil {
		return j, &job.FieldError{Field: "same_tests", Reason: "the job before it in the batch must have tests"}
	}
	j.SameTests, j.Tests, j.Groups, j.Checker = false, e.Tests, e.Groups, e.Checker
	return j, nil
}

// hash replaces a job's test data by hashes, and adds to contents what the job before did not have.
func (e *previousTests) hash(j job.Job, contents blobs) (hashed job.Job, files []File, added int64) {
	before := e.byPath
	*e = previousTests{job.Job{Tests: j.Tests, Groups: j.Groups, Checker: j.Checker}, map[string]testFile{}}
	hashed = mapTests(j, func(role FileRole, path, content string) string {
		f := before[path]
		if f.content != content {
			f = testFile{contents.add(role, path, content), content}
			added += f.Size
		}
		e.byPath[path], files = f, append(files, f.File)
		return f.SHA256
	})
	return hashed, files, added
}

// TestData returns what a hash in the tests of an attempt's Job stands for, or nothing if the job has no such
// file. The caller must check it against the hash.
func (s *Store) TestData(ctx context.Context, id job.ID, hash string) (string, error) {
	var data []byte
	if err := s.pool.QueryRow(ctx, "SELECT sandtrail.test_data($1, $2)", id, hash).Scan(&data); err != nil {
		return "", fmt.Errorf("read test data: %w", err)
	}
	return unsafe.String(unsafe.SliceData(data), len(data)), nil
}
