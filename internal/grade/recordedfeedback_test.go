package grade

import (
	"archive/zip"
	"bytes"
	"context"
	"io/fs"
	"strings"
	"testing"

	"github.com/sandtrail/sandtrail/job"
)

func TestRecordedFeedbackHidesTheMessagesOfUnitTests(t *testing.T) {
	book := Gradebook{Problem: "sums", Rows: []Row{{Submission: "a", ID: job.NewID()}}}
	var result job.Result
	result.Verdict, result.Tests = job.WrongAnswer, []job.TestResult{{Name: "test_sum", Verdict: job.WrongAnswer, Message: "expected 1234"}}
	var out bytes.Buffer
	if err := book.WriteFeedback(t.Context(), &out, func(context.Context, job.ID) (job.Job, job.Result, error) { return job.Job{}, result, nil }); err != nil {
		t.Fatal(err)
	}
	archive, err := zip.NewReader(bytes.NewReader(out.Bytes()), int64(out.Len()))
	if err != nil {
		t.Fatal(err)
	}
	if text, err := fs.ReadFile(archive, "a.txt"); !strings.Contains(string(text), "test_sum: wrong answer") || strings.Contains(string(text), "1234") {
		t.Errorf("got %q, %v", text, err)
	}
}
