package job_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/sandtrail/sandtrail/job"
)

// collections maps the path of each list and map under a type to the JSON that opens it.
func collections(t reflect.Type, path, opening string, found map[string]string) {
	switch t.Kind() {
	case reflect.Pointer:
		collections(t.Elem(), path, opening, found)
	case reflect.Slice:
		found[path] = opening + "["
		collections(t.Elem(), path+"[0]", found[path], found)
	case reflect.Map:
		found[path] = opening + "{"
		collections(t.Elem(), path+".a", found[path]+`"a":`, found)
	case reflect.Struct:
		for field := range t.Fields() {
			name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
			if name == "-" {
				name = strings.ToLower(field.Name)
			}
			collections(field.Type, strings.TrimPrefix(path+"."+name, "."), fmt.Sprintf("%s{%q:", opening, name), found)
		}
	default:
	}
}

func TestEveryListAndMapIsRefusedBeforeItIsDecoded(t *testing.T) {
	found := map[string]string{"files_base64": `{"files_base64":{`}
	if collections(reflect.TypeFor[job.Job](), "", "", found); found["checker.program.files"] == "" || found["groups.a.requires"] == "" {
		t.Fatalf("found only %v", found)
	}
	for path, opening := range found {
		text := []byte(opening + strings.Repeat(map[bool]string{true: `"",`, false: `"a":"",`}[strings.HasSuffix(opening, "[")], 200_000))
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		err := new(job.Job).UnmarshalJSON(text)
		runtime.ReadMemStats(&after)
		refusal, ok := errors.AsType[*job.FieldError](err)
		if used := after.TotalAlloc - before.TotalAlloc; !ok || refusal.Field != path || !strings.Contains(refusal.Reason, "limit") || used > 64<<10 {
			t.Errorf("%s: got %v, with %d bytes allocated", path, err, used)
		} else if strings.HasSuffix(refusal.Reason, "limit of 100") && path != "outputs" && path != "packages" {
			t.Errorf("%s has no limit of its own in jsonLimits", path)
		}
	}
}

func TestAJobAtItsLimitsIsRead(t *testing.T) {
	numbered := func(n int) (names []string, byName map[string]string) {
		byName = map[string]string{}
		for i := range n {
			names, byName[fmt.Sprint("n", i)] = append(names, fmt.Sprint("n", i)), "value"
		}
		return names, byName
	}
	plain := job.Job{Cmd: ":", Network: job.Network{Mode: job.NetworkFiltered}}
	plain.Network.Allow, _ = numbered(256)
	plain.Outputs, _ = numbered(100)
	plain.Packages, _ = numbered(100)
	plain.Credentials, _ = numbered(16)
	_, plain.Files = numbered(job.MaxFiles)
	_, plain.Labels = numbered(64)
	_, plain.Secrets = numbered(64)
	graded := job.Job{Cmd: ":", Tests: slices.Repeat([]job.Test{{Args: make([]string, 100)}}, job.MaxTests)}
	reporting := job.Job{Cmd: ":", Checker: job.Checker{StdoutReport: true}, TestCases: slices.Repeat([]job.TestCase{{Name: "a"}}, job.MaxTests)}
	for _, j := range []job.Job{plain, graded, reporting, {Cmd: ":", Args: make([]string, job.MiB/9)}} {
		text, _ := json.Marshal(j)
		if err := new(job.Job).UnmarshalJSON(text); err != nil {
			t.Errorf("%.100s: %v", text, err)
		}
	}
	graded.Tests[0].Args = make([]string, 101)
	if err := graded.Validate(); err == nil || !strings.Contains(err.Error(), "the limit is 1000000") {
		t.Errorf("one more argument: %v", err)
	}
}
