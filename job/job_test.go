package job_test

import (
	"encoding/json"
	"errors"
	"reflect"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/sandtrail/sandtrail/internal/dev/testenv"
	"github.com/sandtrail/sandtrail/job"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func TestBadJobsNameTheField(t *testing.T) {
	for text, want := range map[string]string{
		`{"cmd":"a","code":"b"}`:                                      "cmd: give code or cmd",
		`{"runtime":"python"}`:                                        "code: give code",
		`{"code":"1"}`:                                                "runtime: is required",
		`{"cmd":"a","limits":{"memroy":"1GiB"}}`:                      "limits.memroy: unknown field",
		`{"cmd":"a","limits":{"wall":5000}}`:                          "limits.wall: must be a time with a unit",
		`{"cmd":"a","limits":{"wall":"5"}}`:                           "limits.wall: \"5\" is not a positive time",
		`{"cmd":"a","limits":{"memory":"512"}}`:                       "limits.memory: \"512\" is not a positive size",
		`{"cmd":"a","limits":{"memory":"1,5GiB"}}`:                    "limits.memory",
		`{"cmd":"a","limits":{"memory":"1KiB"}}`:                      "limits.memory: must be from 4MiB",
		`{"cmd":"a","limits":{"processes":0}}`:                        "limits.processes: must be above zero",
		`{"cmd":"a","limits":{"cpus":-1}}`:                            "limits.cpus: must be from",
		`{"cmd":"a","limits":3}`:                                      "limits: must be a JSON object",
		`{"cmd":"a","cmd":"b"}`:                                       "cmd: is given twice",
		`{"Cmd":"a"}`:                                                 "Cmd: unknown field",
		`{"cmd":"a","\u001b[2J":1}`:                                   `\x1b[2J: unknown field`,
		`{"cmd":"a","args":[1]}`:                                      "args: must be a list of strings",
		`{"cmd":"a","args":["\u0000"]}`:                               "args[0]: must not hold a NUL",
		`{"cmd":"a","env":{"A=B":"c"}}`:                               "env:",
		`{"cmd":"a","labels":{"n":1}}`:                                "labels: must be an object of strings",
		`{"cmd":"a","priority":"urgent"}`:                             "priority:",
		`{"cmd":"a","stdin_base64":"!"}`:                              "stdin_base64: is not base64",
		`{"cmd":"a","stdin":"","stdin_base64":""}`:                    "stdin_base64: give stdin or",
		`{"cmd":"a","code_sha256":"abc"}`:                             "code_sha256:",
		`{"runtime":"c","code":"","file_name":"../a"}`:                "file_name:",
		`{"cmd":"\udc80"}`:                                            "half a character",
		"{\"cmd\":\"\xe9\"}":                                          "not UTF-8",
		`{"cmd":"a"} {"cmd":"b"}`:                                     "more text follows",
		`{"cmd":"a",`:                                                 "ends before the job's closing brace",
		`{"cmd":"a","cell":{"contxt":"a"}}`:                           "cell.contxt: unknown field",
		`{"cmd":"a","cell":{"restart":1}}`:                            "cell.restart: must be true or false",
		`{"runtime":"c","code":"","file_name":"a","links":{"a":"b"}}`: "file_name:",
		`{"cmd":"a"`:                                                  "not valid JSON",
		`[{"cmd":"a"}]`:                                               "must be a JSON object",
		`{"cmd":"a","key":"` + strings.Repeat("k", 256) + `"}`:        "key: is 256 bytes long",
	} {
		err := new(job.Job).UnmarshalJSON([]byte(text))
		if _, ok := errors.AsType[*job.FieldError](err); !ok || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want a FieldError with %q", text, err, want)
		}
	}
}

func TestJobsAsPeopleTypeThem(t *testing.T) {
	var got job.Job
	text := `{"runtime":"Python","code":"","cmd":null,"priority":"HIGH","stdin":"\ud83d\ude00\\ud800",
		"limits":{"wall":"1.5 S","memory":"1 gib","cpu":null}}`
	if err := json.Unmarshal([]byte(text), &got); err != nil {
		t.Fatal(err)
	}
	want := job.Job{
		Runtime: "python", Priority: job.High, Stdin: `😀\ud800`,
		Limits: job.Limits{Wall: job.Duration(1500 * time.Millisecond), Memory: job.GiB},
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestOversizedJobIsRefused(t *testing.T) {
	j := job.Job{Cmd: "c", Stdin: strings.Repeat("x", int(job.MaxInput)-1)}
	if err := j.Validate(); err != nil {
		t.Errorf("at the limit: %v", err)
	}
	j.Cmd = "ca"
	if err := j.Validate(); err == nil || !strings.Contains(err.Error(), "64MiB") {
		t.Errorf("past the limit: %v", err)
	}
}

func TestAnyBytesSurviveJSON(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		data := rapid.OneOf(rapid.String(), rapid.Map(rapid.SliceOf(rapid.Byte()), func(b []byte) string { return string(b) }))
		want := job.Job{
			Runtime: "python", Code: data.Draw(t, "code"), Stdin: data.Draw(t, "stdin"),
			Limits: job.Limits{
				Output: job.Size(rapid.Int64Range(0, 1<<40).Draw(t, "output")),
				Wall:   job.Duration(rapid.Int64Range(1e6, 1e15).Draw(t, "wall")),
			},
		}
		text, err := json.Marshal(want)
		if err != nil {
			t.Fatal(err)
		}
		var got job.Job
		if err := json.Unmarshal(text, &got); err != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("%s came back as %+v, %v", text, got, err)
		}
	})
}

func TestDefaultsFollowOtherLimits(t *testing.T) {
	got := job.Limits{Wall: job.Duration(4 * time.Second), CPUs: 2}.WithDefaults(job.Limits{Memory: job.GiB})
	if got.CPU != job.Duration(8*time.Second) || got.Disk != 512*job.MiB || got.Processes != 64 {
		t.Errorf("got %+v", got)
	}
}
