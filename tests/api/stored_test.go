package api_test

import (
	"strings"
	"testing"

	"github.com/sandtrail/sandtrail/internal/dev/testenv"
	"github.com/sandtrail/sandtrail/job"
)

// storedJobs has the routes that give back what a job was submitted with, and the refusals of the console's other routes.
func storedJobs(t *testing.T, r *rig) {
	c := r.caller()
	first := c.run(job.Job{Cmd: "cat - given", Stdin: "typed ", Files: map[string]string{"given": "file"}, Setup: "echo prepared", Key: "once"})
	route := "GET /v1/jobs/" + first.ID.String()
	again := decode[job.Result](t, c.do("POST /v1/jobs?wait=true", c.do(route+"/spec", "").is(200).body).is(200).body)
	equal(t, "the copy", again.Stdout == "typed file" && again.SpecSHA256 == first.SpecSHA256 && again.ID != first.ID, true)
	testenv.Await(t, "the read to be on the record", func() bool {
		return testenv.Query[bool](t, r.Store, "SELECT EXISTS (SELECT FROM audit.access WHERE job_id = $1 AND what = 'input')", first.ID)
	})
	equal(t, "the input", c.do(route+"/stdin", "").is(200).body, "typed ")
	equal(t, "the setup's output", c.do(route+"/output?phase=setup", "").is(200).body, "prepared\n")
	c.do("GET /v1/jobs?id="+strings.ToUpper(first.ID.String()[28:]), "").is(200, first.ID.String())
	c.do("GET /v1/jobs?id=1234567", "").is(422, "8 digits")

	nobody := caller{t: t, url: r.url}
	nobody.do(route+"/attach", "", "Sec-WebSocket-Protocol", "sandtrail, bearer.wrong").is(401)
	nobody.do(route+"/attach", "", "Sec-WebSocket-Protocol", "sandtrail, bearer."+r.caller().token).is(404)

	for reason, labels := range map[string]map[string]string{
		"was not made by":   nil,
		"its label percent": {"grading": "g", "submission": "s", "record": "late", "percent": "NaN"},
	} {
		batch, err := c.client().SubmitBatch(t.Context(), []job.Job{{Cmd: ":", Labels: labels}})
		testenv.Must(t, err)
		c.do("GET /v1/batches/"+batch.ID.String()+"/gradebook.csv", "").is(409, "no_gradebook", reason)
	}
}
