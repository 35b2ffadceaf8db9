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
	roleTest    FileRole = "test"
	roleChecker FileRole = "checker"
)

// CheckerRequirements is what a worker must know of a custom validator.
type CheckerRequirements struct {
	Runtime string     `json:"runtime"`
	Limits  job.Limits `json:"limits,omitzero"`
	// ImageDigest is set for a rerun, whose validator must have the image of the original's.
	ImageDigest string `json:"image_digest,omitempty"`
}

func checkerRequirements(j job.Job) *CheckerRequirements {
	if v := j.Checker.Program; v != nil {
		return &CheckerRequirements{Runtime: v.Runtime, Limits: v.Limits}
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

// mapTests returns a copy of a job in which replace has been called on each test's input, answer and files, which it
// may change. Their paths start with the test's number.
func mapTests(j job.Job, replace func(path string, text *string, blob **job.Blob)) job.Job {
	j.Tests = slices.Clone(j.Tests)
	for i := range j.Tests {
		t, number := &j.Tests[i], strconv.Itoa(i+1)
		replace(number+".in", &t.Stdin, &t.StdinBlob)
		replace(number+".ans", &t.Expected, &t.ExpectedBlob)
		if len(t.Files)+len(t.FileBlobs) > 0 {
			t.Files, t.FileBlobs = mapTestFiles(*t, number+".files/", replace)
		}
	}
	return j
}

func mapTestFiles(t job.Test, folder string, replace func(path string, text *string, blob **job.Blob)) (map[string]string, map[string]job.Blob) {
	files, blobs := map[string]string{}, map[string]job.Blob{}
	add := func(name, text string, blob *job.Blob) {
		clean, _ := job.CleanPath(name)
		if replace(folder+clean, &text, &blob); blob != nil {
			blobs[clean] = *blob
		} else {
			files[clean] = text
		}
	}
	for name, text := range t.Files {
		add(name, text, nil)
	}
	for name, blob := range t.FileBlobs {
		add(name, "", &blob)
	}
	return files, blobs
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
func (e *previousTests) hash(j job.Job, contents *contentSet) (hashed job.Job, files []File) {
	before := e.byPath
	*e = previousTests{job.Job{Tests: j.Tests, Groups: j.Groups, Checker: j.Checker}, map[string]testFile{}}
	hashed = mapTests(j, func(path string, text *string, blob **job.Blob) {
		f, given := before[path], *blob
		switch *blob = nil; {
		case *text != "" && *text != f.content:
			f = testFile{contents.addText(roleTest, path, *text), *text}
		case *text != "":
		case given == nil || given.Size == 0:
			return
		case given.SHA256 != f.SHA256 || given.Size != f.Size:
			f = testFile{File: contents.addBlob(roleTest, path, *given)}
		}
		*text, e.byPath[path], files = f.SHA256, f, append(files, f.File)
	})
	return hashed, files
}

// TestData returns what a hash in the tests of an attempt's Job stands for, or nothing if the job has no such
// file. The caller must check it against the hash.
//
// Deprecated: Use OpenInput, which streams the content and can read the blob store.
func (s *Store) TestData(ctx context.Context, id job.ID, hash string) (string, error) {
	var data []byte
	if err := s.pool.QueryRow(ctx, "SELECT sandtrail.test_data($1, $2)", id, hash).Scan(&data); err != nil {
		return "", fmt.Errorf("read test data: %w", err)
	}
	return unsafe.String(unsafe.SliceData(data), len(data)), nil
}
