package api_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/sandtrail/sandtrail/client"
	"github.com/sandtrail/sandtrail/internal/api/apikey"
	"github.com/sandtrail/sandtrail/internal/dev/testenv"
	"github.com/sandtrail/sandtrail/job"
)

type operation struct {
	ID       string `json:"operationId"`
	Security []struct{ Key []apikey.Scope }
	line     string
}

// operations is every route, since the router and the document are made from the same calls.
func (c caller) operations() (all []operation) {
	document := decode[struct {
		Paths map[string]map[string]operation
	}](c.t, c.do("GET /openapi.json", "").is(200).body)
	for path, methods := range document.Paths {
		for method, op := range methods {
			op.line = strings.ToUpper(method) + " " + path
			all = append(all, op)
		}
	}
	return all
}

func TestEveryRouteNeedsAKeyAndItsScopes(t *testing.T) {
	r := idle(t)
	nobody := caller{t: t, url: r.url}
	lacking := map[apikey.Scope]caller{}
	for _, scope := range apikey.Scopes {
		lacking[scope] = r.key("t", slices.DeleteFunc(slices.Clone(apikey.Scopes), func(s apikey.Scope) bool { return s == scope })...)
	}
	var unscoped []string
	for _, op := range r.caller().operations() {
		line := strings.NewReplacer("{port}", "80", "{", "", "}", "").Replace(op.line)
		nobody.do(line, "").is(401)
		for _, scope := range op.Security[0].Key {
			lacking[scope].do(line, "").is(403, string(scope))
		}
		if len(op.Security[0].Key) == 0 {
			unscoped = append(unscoped, op.ID)
		}
	}
	equal(t, "routes for any key", strings.Join(slices.Sorted(slices.Values(unscoped)), " "),
		"get-key get-openapi judge0-about judge0-authenticate judge0-config_info judge0-extra-about judge0-language judge0-languages judge0-languages-all judge0-statuses list-runtimes")
	nobody.do("GET /healthz", "").is(200)
	nobody.do("GET /readyz", "").is(200)

	blind := lacking[apikey.Read]
	blind.do("POST /v1/jobs?wait=true", `{"cmd": ":"}`).is(403)
	id := blind.submit(job.Job{Cmd: ":", Labels: map[string]string{"hidden": "yes"}})
	if got := blind.do("POST /v1/jobs/"+id+"/cancel", "").is(200, "cancelled"); strings.Contains(got.body, "hidden") {
		t.Errorf("a key that may not read got %s", got.body)
	}
}

// tenantsAreApart asks every route about another tenant's things, and about things that do not exist. The
// answers must be the same. A new route fails the test until it is given a probe.
func tenantsAreApart(t *testing.T, r *rig) {
	const canary = "canary"
	r.logInAs("sandtrail_api, sandtrail_eraser")
	r.url, _ = r.serve()
	owner, stranger := r.caller(), r.caller()
	hook := receive(t, func(int) int { return 204 })
	labels := map[string]string{canary: canary}
	batch, err := owner.client().SubmitBatch(t.Context(), []job.Job{
		{Cmd: "echo canary | tee canary; echo more", Key: canary, Labels: labels, Outputs: []string{canary}, Workspace: canary, Webhook: hook.url},
		{Cmd: "echo canary", Labels: labels, Limits: job.Limits{Output: 1}},
		owner.endless("echo canary"),
	}, client.WithWebhook(hook.url))
	testenv.Must(t, err)
	ended, running := batch.Jobs[0].String(), batch.Jobs[2].String()
	r.Result(batch.Jobs[0])
	r.Result(batch.Jobs[1])
	r.AwaitOutput(batch.Jobs[2])
	token := decode[judged](t, owner.do("POST /judge0/submissions?wait=true", `{"language_id": 46, "source_code": "echo canary"}`).is(201).body).Token
	secret := decode[struct{ Secret string }](t, owner.do("GET /v1/webhooks/secret", "").is(200).body).Secret
	snapshot := decode[job.Snapshot](t, owner.do("POST /v1/workspaces/canary/snapshots", "").is(201).body).ID.String()
	// This one waits behind its tenant's cap.
	r.exec("SELECT sandtrail.set_tenant($1, 1, NULL)", owner.tenant)
	owner.submit(owner.endless("echo canary"))

	// A probe is a query, a space and a body. The routes of the first list tell of no job, or only of a new one.
	probes := map[string][]string{}
	for id := range strings.FieldsSeq(`list-runtimes get-key get-openapi get-fleet get-history get-metrics get-ledger get-webhook-secret judge0-about
		judge0-config_info judge0-language judge0-languages judge0-languages-all judge0-statuses judge0-submit judge0-submit-batch list-snapshots
		judge0-authenticate judge0-authorize judge0-extra-about judge0-system_info judge0-workers list-keys list-changes list-retention follow-events`) {
		probes[id] = nil
	}
	for id := range strings.FieldsSeq(`get-result cancel-job follow-job get-output list-files get-file get-code get-batch follow-batch
		get-batch-results list-batch cancel-batch list-workspaces close-workspace list-workspace-files get-workspace-file get-webhook resend-webhook
		get-timeline list-connections get-receipt judge0-get pause-workspace list-workspace-jobs create-snapshot delete-snapshot
		remove-workspace-file stat-workspace-file list-workspace-folder make-workspace-folder get-workspace-archive put-workspace-archive
		watch-workspace-folder connect-to-port attach-to-process revoke-previews replay unset-retention
		get-spec get-stdin get-gradebook get-gradebook-csv get-feedback`) {
		probes[id] = []string{""}
	}
	filters := []string{` {"ids": ["{job}"]}`, ` {"batch": "{batch}"}`, ` {"key": "{name}"}`, ` {"labels": {"canary": "{name}"}}`}
	searches := []string{"", "?batch={batch}", "?label=canary={name}", "?tenant={tenant}"}
	probes["cancel-jobs"], probes["find-jobs"], probes["get-results"] = filters, filters, filters[:1]
	probes["search"], probes["list-security-events"], probes["list-jobs"] = searches, searches, []string{"", "?batch={batch}", "?key={name}", "?id={job}", "?workspace={name}"}
	probes["judge0-get-batch"] = []string{"?tokens={token}", "?tokens={token}&fields=*"}
	probes["move-workspace-file"], probes["create-preview"] = []string{"?path=canary&to=moved"}, []string{` {"port": 80}`}
	probes["fork-workspace"], probes["send-input"] = []string{` {"name": "fork"}`}, []string{` {"signal": "SIGKILL"}`}
	probes["list-reads"], probes["export"], probes["rerun"] = append(searches, "?id={job}"), append(searches, "?id={job}"), []string{" {}"}
	for _, selection := range []string{`"ids": ["{job}"]`, `"batch": "{batch}"`, `"workspace": "{name}"`, `"labels": {"canary": "{name}"}`, `"tenant": "{tenant}", "actor": "ada"`} {
		probes["erase"] = append(probes["erase"], ` {"reason": "r", `+selection+`}`)
	}
	probes["hold"], probes["purge"] = probes["erase"], []string{` {"older_than": "1ms"}`, ` {"older_than": "1ms", "tenant": "{tenant}"}`}
	probes["set-retention"] = []string{` {"purge_after": "1d"}`}
	probes["create-workspace"] = nil
	probes["submit"], probes["submit-batch"], probes["put-workspace-file"] = nil, nil, nil // These follow the walk.
	probes["upload-contents"], probes["find-missing-contents"] = nil, nil

	for _, op := range stranger.operations() {
		asks, known := probes[op.ID]
		if !known {
			t.Errorf("%s has no probe", op.line)
		}
		subject := map[bool]string{true: "{batch}", false: "{job}"}[strings.Contains(op.line, "/batches/")]
		if strings.Contains(op.line, "/snapshots/") {
			subject = "{snapshot}"
		}
		template := strings.NewReplacer("{id}", subject, "{path}", canary, "{port}", "80", "{view}", "jobs").Replace(op.line)
		for _, id := range []string{ended, running} {
			theirs := []string{"{job}", id, "{batch}", batch.ID.String(), "{token}", token, "{name}", canary, "{tenant}", owner.tenant, "{snapshot}", snapshot}
			absent := []string{"{job}", job.NewID().String(), "{batch}", job.NewID().String(), "{token}", job.NewID().String(), "{name}", "absent", "{tenant}", "nobody",
				"{snapshot}", job.NewID().String()}
			ask := func(probe string, words []string) reply {
				query, body, _ := strings.Cut(probe, " ")
				fill := strings.NewReplacer(words...)
				got, back := stranger.do(fill.Replace(template+query), fill.Replace(body)), slices.Clone(words)
				slices.Reverse(back)
				got.body = strings.NewReplacer(back...).Replace(got.body)
				return got
			}
			for _, probe := range asks {
				got, want := ask(probe, theirs), ask(probe, absent)
				if got.is(want.status); got.body != want.body || got.status == 422 || (got.status == 200 && strings.Contains(got.body, "{job}")) {
					t.Errorf("%s %s: got %.300s, and for nothing %.300s", got.line, probe, got.body, want.body)
				}
			}
			if asks == nil && strings.HasPrefix(op.line, "GET") {
				body := stranger.do(strings.Replace(op.line, "{id}", "71", 1), "").is(200).body
				if slices.ContainsFunc([]string{canary, owner.tenant, id, secret, snapshot}, func(word string) bool { return strings.Contains(body, word) }) {
					t.Errorf("%s tells of another tenant: %.500s", op.line, body)
				}
			}
		}
	}

	// The owner's output is content that the stranger lacks, until it has uploaded the bytes itself.
	blob := job.StringBlob("canary\n")
	asked, reading := `{"contents":[`+encode(blob)+`]}`, encode(job.Job{Cmd: "cat", StdinBlob: &blob})
	owner.do("POST /v1/contents/missing", asked).is(200, `"contents":[]`)
	stranger.do("POST /v1/contents/missing", asked).is(200, asked)
	stranger.do("POST /v1/jobs", reading).is(422, "no_content")
	stranger.do("POST /v1/contents", "canary\n").is(201, asked)
	stranger.do("POST /v1/jobs?wait=true", reading).is(200, `"stdout":"canary\n"`)

	stranger.do("POST /v1/workspaces", `{"name": "copy", "from": "`+snapshot+`"}`).is(404, "no_snapshot")
	owner.do("GET /v1/snapshots", "").is(200, snapshot)

	// The same key and workspace name are the stranger's own.
	stranger.do("PUT /v1/workspaces/canary/files/other", "").is(204)
	equal(t, "the stranger's workspace", stranger.run(job.Job{Cmd: "ls", Key: canary, Workspace: canary}).Stdout, "other\n")
	stranger.do("POST /v1/batches", encode(job.Job{Cmd: "ls", Key: canary, Workspace: canary})).is(202)
	stranger.do("DELETE /v1/workspaces/canary", "").is(204)
	owner.do("GET /v1/workspaces", "").is(200, `"name":"canary","state":"open"`)
	owner.do("GET /v1/jobs/"+running, "").is(200, `"status":"running"`)
	owner.do("GET /v1/fleet", "").is(200, owner.tenant)
	equal(t, "cancellations", testenv.Query[int](t, r.Store, "SELECT count(*) FROM audit.events WHERE kind = 'cancelled' AND job_id = ANY ($1)", batch.Jobs), 0)
}
