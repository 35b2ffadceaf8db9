package content_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/sandtrail/sandtrail/client"
	"github.com/sandtrail/sandtrail/internal/dev/testenv"
	"github.com/sandtrail/sandtrail/job"
)

func TestInPostgres(t *testing.T) { conform(t, newRig(t, false)) }

// conform runs its steps in order, since some count or damage what the whole fleet holds.
func conform(t *testing.T, shared *rig) {
	shared.as("worker").Worker("run", "--slots", "2")
	shared.serve()
	for _, step := range []struct {
		name string
		run  func(*testing.T, *rig)
	}{
		{"record", recordAndErasure},
		{"direct", func(t *testing.T, r *rig) { roundTrip(t, r, r.direct) }},
		{"HTTP", func(t *testing.T, r *rig) { roundTrip(t, r, r.remote) }},
		{"commands", commands}, {"ceiling", pastTheCeiling}, {"forms", forms}, {"damage", damage},
	} {
		t.Run(step.name, func(t *testing.T) {
			r := *shared
			r.T = t
			step.run(t, &r)
		})
	}
}

func roundTrip(t *testing.T, r *rig, connect func(tenant string) *client.Client) {
	c, opens := connect(t.Name()), new(atomic.Int32)
	stdin, files := random(100*job.KiB), map[string]string{
		"empty": "", "a b/50%?#.txt": strings.Repeat("€\"\n<", 20_000), "row": random(64 * job.KiB), "parts": random(job.MiB + 1),
	}
	for i := range 20 { // More than a claim carries.
		files[fmt.Sprint("small/", i)] = random(300)
	}
	j := job.Job{Cmd: "cat >stdin; echo >>parts", Outputs: []string{"**"}, StdinBlob: new(counted(stdin, opens)), FileBlobs: map[string]job.Blob{}}
	for path, content := range files {
		j.FileBlobs[path] = counted(content, opens)
	}
	want := maps.Clone(files)
	want["stdin"], want["parts"] = stdin, files["parts"]+"\n"

	first := r.run(c, j, job.Succeeded)
	text, binary := job.SplitFiles(want)
	if !maps.Equal(first.Files, text) || fmt.Sprint(first.FilesBase64) != fmt.Sprint(binary) || first.FileBlobs != nil {
		t.Errorf("got %d text files, %d others and %d blobs, which are not the job's", len(first.Files), len(first.FilesBase64), len(first.FileBlobs))
	}
	uploaded, objects := opens.Load(), r.objects()
	second := r.run(c.WithBlobs(), j, job.Succeeded)
	if opens.Load() != uploaded || r.objects() != objects {
		t.Errorf("content that the tenant has was read %d times, and made %d objects", opens.Load()-uploaded, r.objects()-objects)
	}
	all := second.AllFiles()
	for path, content := range want {
		if got, err := all[path].Bytes(t.Context()); err != nil || string(got) != content {
			t.Errorf("%s came back with %d bytes that are not its own: %v", path, len(got), err)
		}
	}
	if _, streamed := second.FileBlobs["parts"]; !streamed {
		t.Error("a client that prefers blobs got a large file whole")
	}
	inline := r.run(c, job.Job{Cmd: j.Cmd, Outputs: j.Outputs, Stdin: stdin, Files: files}, job.Succeeded)
	if inline.SpecSHA256 != first.SpecSHA256 {
		t.Error("the same job has two hashes, as blobs and as text")
	}

	output := job.Blob{SHA256: all["parts"].SHA256, Size: all["parts"].Size}
	counting := job.Job{Cmd: "wc -c", StdinBlob: &output}
	if got := r.run(c, counting, job.Succeeded).Stdout; got != fmt.Sprintln(output.Size) {
		t.Errorf("an output that was passed on by its hash has %q bytes", got)
	}
	if _, err := connect("stranger").Submit(t.Context(), counting); !errors.Is(err, client.ErrNoContent) {
		t.Errorf("another tenant's content: %v", err)
	}
	output.Size--
	if _, err := c.Submit(t.Context(), counting); !errors.As(err, new(*job.FieldError)) {
		t.Errorf("a wrong size: %v", err)
	}
	for _, size := range []job.Size{1000, job.MiB + 5} {
		changed := job.StringBlob(random(size))
		changed.Open = job.StringBlob(random(size)).Open
		_, err := c.Submit(t.Context(), job.Job{Cmd: ":", StdinBlob: &changed})
		if err == nil || !strings.Contains(err.Error(), "changed after it was hashed") || r.count("sandtrail.contents WHERE sha256 = $1", changed.SHA256) > 0 {
			t.Errorf("content that is not what its hash names: %v", err)
		}
	}

	long := strings.Repeat("word ", 60_000)
	tests := []job.Test{{StdinBlob: new(job.StringBlob(long)), Expected: long}, {Stdin: "a", ExpectedBlob: new(job.StringBlob(long + "!"))}}
	batch, err := c.SubmitBatch(t.Context(), []job.Job{{Cmd: "cat", Tests: tests}, {Cmd: "cat #" + long, SameTests: true}})
	testenv.Must(t, err)
	for result, err := range c.WaitBatch(r.patient(), batch) {
		if err != nil || len(result.Tests) != 2 || result.Tests[0].Verdict != job.Accepted || result.Tests[1].Verdict != job.WrongAnswer {
			t.Errorf("got %+v, %v", result.Outcome, err)
		}
	}
}

func commands(t *testing.T, r *rig) {
	for _, shell := range []testenv.Shell{r.as("producer"), r.With("SANDTRAIL_DATABASE_URL=", "SANDTRAIL_BLOBS_URL=", "SANDTRAIL_API_URL="+r.apiURL, "SANDTRAIL_API_KEY="+r.key("default"))} {
		dir, file, piped := t.TempDir(), random(300*job.KiB), random(300*job.KiB)
		testenv.Must(t, os.WriteFile(filepath.Join(dir, "in"), []byte(file), 0o600))
		expect(t, shell.Pipe(piped, "enqueue", "run", "--cmd", "cat in - >out", "--files", dir, "--output", "out", "--out", dir), 0, "")
		if got, err := os.ReadFile(filepath.Join(dir, "out")); err != nil || string(got) != file+piped {
			t.Errorf("got %d bytes that are not the job's: %v", len(got), err)
		}
	}
}

func pastTheCeiling(t *testing.T, r *rig) {
	c := r.direct("default")
	refused := r.run(c, job.Job{Cmd: ":", Stdin: "x", Files: map[string]string{"a": strings.Repeat("a", int(ceiling))}}, job.Rejected)
	if !strings.Contains(refused.Message, "ceiling of 4MiB") || len(refused.SecurityEvents) != 1 {
		t.Errorf("got %q and the events %v", refused.Message, refused.SecurityEvents)
	}
	got := r.run(c, job.Job{Cmd: "echo >a; head -c 5M /dev/zero >b", Outputs: []string{"*"}}, job.Succeeded)
	if len(got.AllFiles()) != 1 || len(got.SkippedFiles) != 1 || got.SkippedFiles[0].Path != "b" {
		t.Errorf("got %d files, and skipped %v", len(got.AllFiles()), got.SkippedFiles)
	}
}

func forms(t *testing.T, r *rig) {
	const form, part = "multipart/form-data; boundary=B", "--B\r\nContent-Disposition: form-data; name=f\r\n\r\n"
	for _, body := range []string{"", part + "one\r\n" + part + "tw"} {
		if status, answer, _ := r.request("forms", "POST /v1/contents", form, body); status != 400 || r.count("sandtrail.contents WHERE tenant = 'forms'") > 0 {
			t.Errorf("the form %q: %d %s", body, status, answer)
		}
	}
	want, _ := json.Marshal([]job.Blob{job.StringBlob("one"), job.StringBlob("")})
	if status, answer, _ := r.request("forms", "POST /v1/contents", form, part+"one\r\n"+part+"\r\n--B--\r\n"); status != 201 || !strings.Contains(answer, string(want)) {
		t.Errorf("a whole form: %d %s", status, answer)
	}
	if status, answer, _ := r.request("forms", "POST /v1/contents/missing", "application/json", `{"contents": [{"sha256": "abc", "size": 1}]}`); status != 422 {
		t.Errorf("a short hash: %d %s", status, answer)
	}
}

func (r *rig) verify() testenv.Output {
	testenv.Await(r.T, "the events to be sealed", func() bool {
		return r.count("audit.events WHERE log_index IS NULL") == 0 && r.count("sandtrail.checkpoints") > 0
	})
	return r.as("reader").Run("audit", "verify")
}

func recordAndErasure(t *testing.T, r *rig) {
	c, input := r.direct("default"), random(job.MiB+7)
	j := job.Job{Cmd: "echo | cat in - >out", Files: map[string]string{"in": input}, Outputs: []string{"out"}}
	first := r.run(c, j, job.Succeeded).ID.String()
	j.Cmd = "echo | cat - in >out"
	second := r.run(c, j, job.Succeeded).ID.String()
	shown, inBucket := r.count("audit.contents WHERE data = $1", []byte(input)), r.count("audit.contents WHERE object IS NOT NULL AND data IS NULL")
	if external := r.server != nil; r.objects() != 3 || (shown == 1) == external || (inBucket == 3) != external {
		t.Errorf("there are %d objects; audit.contents shows the input %d times, and %d contents in the blob store", r.objects(), shown, inBucket)
	}
	expect(t, r.verify(), 0, "")
	expect(t, r.as("producer").Run("audit", "rerun", first), 0, "")

	receipt := filepath.Join(t.TempDir(), "receipt.json")
	r.as("reader").OK("audit", "receipt", first, "-o", receipt)
	expect(t, r.Run("audit", "verify", "--receipt", receipt), 0, "")
	_, served, err := r.request("default", "GET /v1/audit/jobs/"+first+"/receipt?content=true", "", "")
	var read struct {
		Content struct {
			Contents map[string][]byte `json:"contents_base64"`
		}
	}
	if err := errors.Join(err, json.Unmarshal([]byte(served), &read)); err != nil || string(read.Content.Contents[job.StringBlob(input).SHA256]) != input {
		t.Errorf("the receipt lacks the job's input: %v", err)
	}

	if r.as("eraser").OK("audit", "erase", first, "--reason", "test"); r.objects() != 2 {
		t.Errorf("%d objects are left, and the other job has 2", r.objects())
	}
	if status, answer, err := r.request("default", "GET /v1/jobs/"+second+"/files/in?role=input", "", ""); status != 200 || answer != input || err != nil {
		t.Errorf("the other job's input: %d, %v", status, err)
	}
	if r.as("eraser").OK("audit", "purge", "--older-than", "0s"); r.objects()+r.count("sandtrail.contents")+r.count("sandtrail.uploads") > 0 {
		t.Errorf("a purge of all jobs left %d objects and %d contents", r.objects(), r.count("sandtrail.contents"))
	}
	expect(t, r.verify(), 0, "")
}

func damage(t *testing.T, r *rig) {
	c, input := r.direct("default"), random(200*job.KiB)
	j := job.Job{Cmd: "echo ran", FileBlobs: map[string]job.Blob{"in": job.StringBlob(input)}}
	id := r.run(c, j, job.Succeeded).ID.String()
	expect(t, r.verify(), 0, "")
	for name, data := range map[string]string{"changed": random(200 * job.KiB), "shortened": input[:1000], "lengthened": input + "x", "deleted": ""} {
		r.replace(j.FileBlobs["in"].SHA256, data)
		if got := r.run(c, j, job.Error); got.Stdout != "" || !strings.Contains(got.Message, "recorded hash") {
			t.Errorf("%s: a job got %q, and ended with %q", name, got.Stdout, got.Message)
		}
		if status, _, err := r.request("default", "GET /v1/jobs/"+id+"/files/in?role=input", "", ""); status == 200 && err == nil {
			t.Errorf("%s: the download seems whole", name)
		}
		expect(t, r.verify(), 1, "has been changed")
		if out := r.Run("audit", "receipt", id); out.Code == 0 || out.Stdout != "" {
			t.Errorf("%s: got a receipt, or a part of one", name)
		}
	}
}
