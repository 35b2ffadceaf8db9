package job_test

import (
	"bytes"
	"encoding/json"
	"reflect"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/sandtrail/sandtrail/job"
)

func TestBadBlobsAreRefusedByField(t *testing.T) {
	hash := strings.Repeat("a", 64)
	for fields, want := range map[string]string{
		`"stdin_blob": "HASH"`: "stdin_blob: a blob must be like",
		`"stdin_blob": {"sha256": "HASH", "size": 1, "name": "x"}`:                                 "stdin_blob: a blob must be like",
		`"stdin_blob": {"sha256": "HASH"}`:                                                         "stdin_blob.size: is not that",
		`"stdin": "x", "stdin_blob": {"sha256": "HASH", "size": 1}`:                                "stdin_blob: give stdin or",
		`"file_blobs": {"a": {"sha256": "A", "size": 1}}`:                                          "file_blobs.a.sha256: must be 64",
		`"file_blobs": {"a": null}`:                                                                "file_blobs",
		`"file_blobs": {"../a": {"sha256": "HASH", "size": 1}}`:                                    `file_blobs: "../a" must be a path inside`,
		`"files": {"a": ""}, "file_blobs": {"./a": {"sha256": "HASH", "size": 1}}`:                 "is given twice",
		`"files": {"a/b": ""}, "file_blobs": {"a": {"sha256": "HASH", "size": 1}}`:                 "both a file and the folder",
		`"stdin": "x", "file_blobs": {"a": {"sha256": "HASH", "size": 1073741824}}`:                "the limit is 1GiB",
		`"tests": [{}, {"expected_blob": {"sha256": "HASH", "size": -1}}]`:                         "tests[1].expected_blob.size",
		`"tests": [{"stdin_blob": {"sha256": "HASH", "size": 536870912}, "expected": "one more"}]`: "of 512MiB",
	} {
		err := new(job.Job).UnmarshalJSON([]byte(`{"cmd": ":", ` + strings.ReplaceAll(fields, "HASH", hash) + "}"))
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", fields, err, want)
		}
	}
}

func TestStreamedJSONIsThatOfTheLoadedResult(t *testing.T) {
	content := rapid.Custom(func(t *rapid.T) string {
		// Repeating a short text puts its characters across the boundaries of the pieces that are encoded.
		text := strings.Repeat(rapid.StringN(0, 5, -1).Draw(t, "text"), rapid.IntRange(1, 3000).Draw(t, "times"))
		return text + rapid.SampledFrom([]string{"", "", "\xff", "\xe2\x82"}).Draw(t, "end")
	})
	rapid.Check(t, func(t *rapid.T) {
		r := job.Result{FileBlobs: map[string]job.Blob{"/huge": {SHA256: strings.Repeat("a", 64), Size: int64(job.MaxInput) + 1}}}
		r.Files, r.FilesBase64 = job.SplitFiles(map[string]string{"/held": content.Draw(t, "held")})
		for path, text := range rapid.MapOfN(rapid.StringN(0, 3, -1), content, 0, 4).Draw(t, "files") {
			r.FileBlobs[path] = job.StringBlob(text)
		}
		var (
			streamed  bytes.Buffer
			got, want job.Result
		)
		if err := r.WriteJSON(t.Context(), &streamed); err != nil || bytes.Count(streamed.Bytes(), []byte("\n")) != 1 {
			t.Fatalf("not one line: %v", err)
		}
		if err := r.LoadFiles(t.Context()); err != nil || len(r.FileBlobs) != 1 {
			t.Fatalf("%d blobs are left: %v", len(r.FileBlobs), err)
		}
		loaded, _ := json.Marshal(r)
		if json.Unmarshal(streamed.Bytes(), &got) != nil || json.Unmarshal(loaded, &want) != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("got %.300s, want %.300s", streamed.Bytes(), loaded)
		}
	})
}
