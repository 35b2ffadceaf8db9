package job_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"maps"
	"slices"
	"testing"
	"testing/iotest"

	"github.com/sandtrail/sandtrail/job"
)

// FuzzJSON checks that a job is either refused with a *FieldError, or can be stored and read back as it was.
func FuzzJSON(f *testing.F) {
	blob, _ := json.Marshal(job.StringBlob("a"))
	for _, seed := range []string{
		`{"runtime":"Python","code":"\ud83d\ude00\\","file_name":"a.py","stdin_base64":"/w==","args":["a"],"env":{"A":"b"},"secrets":{"B":"c"},"key":"k","labels":{"a":"b"}}`,
		`{"cmd":"a","login":true,"limits":{"wall":"1.5s","cpu":"1 m","memory":"1.5GB","processes":3,"cpus":0.5},"attempts":2,"priority":"low","isolation":"vm"}`,
		`{"runtime":"c","code_base64":"/w==","files":{"/sandbox/a.c":""},"files_base64":{"b/c":"/w=="},"file_modes":{"b/c":"755"},"links":{"d":"b"},"sources":["a.c"],"compile_args":["-g"],"workdir":"b","outputs":["**/*.{a,b}"]}`,
		`{"cmd":"a","stdin_blob":` + string(blob) + `,"file_blobs":{"a":` + string(blob) + `},"packages":["a==1"],"setup":"b","image":"c:d","mounts":["e"],"webhook":"https://a.test/b"}`,
		`{"runtime":"r","code_url":"https://a.test/b","network":{"mode":"filtered","allow":["*.a.test:80"],"deny":["10.0.0.0/8"]},"credentials":["a"],"checks":[{"name":"a","cmd":"b"}],"skills":"s"}`,
		`{"cmd":"a","repos":[{"url":"https://a.test/b.git","ref":"c","path":"d","credential":"e","depth":1}],"diff":true,"secrets":{"A":"b"},"environment":{"from":"devcontainer","config":"a","allow":["a.test"],"secrets":["A"]}}`,
		`{"cmd":"a","workspace":"w","user":"u","process":true,"terminal":{"rows":1,"columns":2},"from_snapshot":"019b5560-6c4e-7a3b-9f1d-2c8e5a7b4d10"}`,
		`{"runtime":"python","code":"","workspace":"w","cell":{"context":"a","restart":true}}`,
		`{"cmd":"a","tests":[{"stdin":"1","expected_base64":"/w==","group":"a/b","score":0,"files":{"a":""},"checker_args":["float_tolerance","1"]},{"group":"c","hidden":true}],"groups":{"a":{"rule":"ALL","score":2},"c":{"requires":["a"]}},"checker":{"float_tolerance":0,"output_file":"o"}}`,
		`{"cmd":"a","tests":[{"scoring":"bounded","args":["a"]}],"checker":{"program":{"runtime":"c","code":"a","files":{"b":""},"args":["c"],"limits":{"cpu":"1s"}},"interactive":true,"passes":2}}`,
		`{"cmd":"a","checker":{"junit":"*.xml"},"test_cases":[{"name":"a","score":2}],"tests":null}`,
	} {
		if err := new(job.Job).UnmarshalJSON([]byte(seed)); err != nil {
			f.Fatalf("%s: %v", seed, err)
		}
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		_, streamErr := io.Copy(io.Discard, job.LimitJSON(iotest.OneByteReader(bytes.NewReader(text))))
		var first, second job.Job
		err := first.UnmarshalJSON(text)
		if streamErr != nil && (err == nil || err.Error() != streamErr.Error()) {
			t.Fatalf("read in pieces it gives %v, and read whole %v", streamErr, err)
		} else if _, named := errors.AsType[*job.FieldError](err); named {
			return
		} else if err != nil || !json.Valid(text) {
			t.Fatalf("got %v, and not a *FieldError", err)
		}

		stored, err := json.Marshal(first)
		if err != nil {
			t.Fatal(err)
		} else if err := json.Unmarshal(stored, &second); err != nil {
			t.Fatalf("%s cannot be read back: %v", stored, err)
		}
		if again, _ := json.Marshal(second); !bytes.Equal(again, stored) || first.Source() != second.Source() || first.Stdin != second.Stdin || !maps.Equal(first.Files, second.Files) {
			t.Fatalf("%s is read back as %s", stored, again)
		}
		for _, name := range slices.Concat(slices.Collect(maps.Keys(first.Files)), slices.Collect(maps.Keys(first.FileBlobs)), slices.Collect(maps.Keys(first.Links))) {
			clean, _ := job.CleanPath(name)
			if _, isLink := first.Links[name]; !fs.ValidPath(clean) || clean == "." || isLink && clean == first.FileName {
				t.Fatalf("%q is not a path of its own in /sandbox", name)
			}
		}
	})
}
