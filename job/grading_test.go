package job_test

import (
	"encoding/json"
	"errors"
	"reflect"
	"testing"

	"github.com/sandtrail/sandtrail/job"
)

func TestGradedJobTravelsWhole(t *testing.T) {
	want := job.Job{
		Cmd: "cat",
		Tests: []job.Test{
			{Name: "é", Stdin: "\xff\x00", Expected: "text", Score: new(0.0), Group: "a", Args: []string{"x"}},
			{Expected: "\xfe", Group: "b/c", CheckerArgs: []string{"anything"}},
		},
		Groups:  map[string]job.Group{"a": {Rule: job.RuleAll, Score: new(2.5)}, "b": {Requires: []string{"a"}, StopOnFailure: true}},
		Checker: job.Checker{Interactive: true, Program: &job.Validator{Runtime: "c", Code: "\xff", Files: map[string]string{"a.h": "\xfe", "b.h": ""}}},
	}
	encoded, err := json.Marshal(want)
	var got job.Job
	if err := errors.Join(err, json.Unmarshal(encoded, &got)); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("%s came back as %+v, %v", encoded, got, err)
	}
}

func TestBadGradingNamesItsField(t *testing.T) {
	const one = `"tests": [{}], `
	for members, field := range map[string]string{
		`"tests": [{}, {}, {}, {"expected": 3}]`:                                         "tests[3].expected",
		`"tests": [{"expcted": ""}]`:                                                     "tests[0].expcted",
		`"tests": [{"stdin": "", "stdin_base64": "AA=="}]`:                               "tests[0].stdin_base64",
		`"tests": [null]`:                                                                "tests[0]",
		`"tests": {}`:                                                                    "tests",
		`"tests": []`:                                                                    "tests",
		`"tests": [{}, {"score": -1}]`:                                                   "tests[1].score",
		`"tests": [{"args": ["\u0000"]}]`:                                                "tests[0].args[0]",
		`"tests": [{"checker_args": ["float_tolerance", "nan"]}]`:                        "tests[0].checker_args",
		`"tests": [{"group": "a"}], "groups": {"a": {"rule": "most"}}`:                   "groups.a.rule",
		`"tests": [{"group": "a"}], "groups": {"a": {"requires": ["a"]}}`:                "groups.a.requires",
		one + `"groups": {"b": {}}`:                                                      "groups.b",
		one + `"checker": {"float_tolerance": "1e-6"}`:                                   "checker.float_tolerance",
		one + `"checker": {"interactive": true}`:                                         "checker.interactive",
		one + `"checker": {"program": {"code": "x"}}`:                                    "checker.program.runtime",
		one + `"checker": {"program": {"runtime": "c", "files": {"../a": "x"}}}`:         "checker.program.files",
		one + `"checker": {"program": {"runtime": "c", "code": "x", "limits": {"x":1}}}`: "checker.program.limits.x",
		one + `"checker": {"junit": "a.xml"}`:                                            "checker.junit",
		one + `"stdin": "x"`:                                                             "stdin",
		one + `"workspace": "w"`:                                                         "workspace",
		one + `"same_tests": true`:                                                       "same_tests",
		`"checker": {"junit": "../a.xml"}`:                                               "checker.junit",
		`"checker": {"case_sensitive": true}`:                                            "checker",
	} {
		err := json.Unmarshal([]byte(`{"cmd": "cat", `+members+"}"), new(job.Job))
		if wrong, ok := errors.AsType[*job.FieldError](err); !ok || wrong.Field != field {
			t.Errorf("%s: got %v, want the field %s", members, err, field)
		}
	}
}
