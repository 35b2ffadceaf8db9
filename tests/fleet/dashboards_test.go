package fleet_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"golang.org/x/mod/sumdb/note"

	"github.com/sandtrail/sandtrail/internal/dev/devstack"
	"github.com/sandtrail/sandtrail/internal/dev/testenv"
	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/tests/fleet/fault"
)

var dashboards = filepath.Join(testenv.Root(), "dashboards")

type panel struct {
	Title      string
	Datasource struct{ Type, UID string }
	Targets    []struct{ Expr, RawSQL string }
}

// background runs a server until the test ends.
func background(t *testing.T, name string, args ...string) *exec.Cmd {
	command := exec.CommandContext(t.Context(), name, args...)
	command.Dir = t.TempDir()
	testenv.Must(t, command.Start())
	t.Cleanup(func() { _ = command.Wait() })
	return command
}

func readFile(t *testing.T, path ...string) string {
	content, err := os.ReadFile(filepath.Join(path...))
	testenv.Must(t, err)
	return string(content)
}

func TestDashboardsAndAlerts(t *testing.T) {
	t.Parallel()
	r := fault.NewRig(t, patient)
	listen, worker := observed(t)
	address := devstack.Loopback(fault.Port(t))
	// This worker has no ledger key, so it never asks the witness.
	_, witnessKey, err := note.GenerateKey(nil, "witness.test")
	testenv.Must(t, err)
	r.Join("a", "1", listen, "SANDTRAIL_LEDGER_WITNESSES=http://"+address+" "+witnessKey)
	background(t, "prometheus", "--web.listen-address", address, "--storage.tsdb.path", t.TempDir(), "--config.file", writeFile(t, "prometheus.yml", fmt.Sprintf(`
global: {scrape_interval: 1s, evaluation_interval: 1s}
rule_files: [%q]
scrape_configs: [{job_name: sandtrail, static_configs: [{targets: [%q]}]}]`,
		filepath.Join(dashboards, "alerts.yml"), strings.TrimPrefix(worker, "http://"))))
	awaitSeries := func(query string) {
		t.Helper()
		testenv.Await(t, "a value of "+query, func() bool {
			code, body := get(t, "http://"+address+"/api/v1/query?query="+url.QueryEscape(query))
			if code == http.StatusBadRequest || code == http.StatusUnprocessableEntity {
				t.Fatalf("%s: %s", query, body)
			}
			return regexp.MustCompile(`"value":\[[0-9.]+,"[0-9]`).MatchString(body)
		})
	}
	awaitSeries("up == 1")

	wantEchoes(r, echoes(t, r.Client, 3, job.Job{}))
	r.Do(job.Job{Cmd: ":", Limits: job.Limits{Memory: 9 * job.GiB}})
	sleep(r, job.Job{}).up().cancel()
	sleep(r, job.Job{}).up()
	echoes(t, r.Client, 2, job.Job{Priority: job.Normal})
	for _, query := range []string{
		`sandtrail_jobs_total{status="succeeded"} == 3`, `sandtrail_security_events_total{type="policy_rejected"} == 1`,
		`sandtrail_queue_depth{priority="normal"} == 2`, `sandtrail_queue_age_seconds{priority="normal"} > 0`,
		`sandtrail_host_slots_used{host="a"} == 1`, `sandtrail_sealing_lag_seconds > 0`, `sandtrail_pool_hits_total > 0`,
	} {
		awaitSeries(query)
	}

	sources := readFile(t, dashboards, "grafana", "datasources", "sandtrail.yml")
	for _, board := range []string{"fleet.json", "audit.json"} {
		var parsed struct{ Panels []panel }
		testenv.Must(t, json.Unmarshal([]byte(readFile(t, dashboards, "grafana", "dashboards", board)), &parsed))
		if len(parsed.Panels) == 0 {
			t.Errorf("%s has no panel", board)
		}
		for _, p := range parsed.Panels {
			if !strings.Contains(sources, "uid: "+p.Datasource.UID+"\n    type: "+p.Datasource.Type+"\n") || len(p.Targets) == 0 {
				t.Errorf("%q has no query, or a source that is not provisioned", p.Title)
			}
			for _, target := range p.Targets {
				if target.Expr != "" {
					awaitSeries(strings.ReplaceAll(target.Expr, "$__rate_interval", "10m"))
				} else if rows := askAsAuditor(r, target.RawSQL); rows == 0 {
					t.Errorf("%q shows nothing", p.Title)
				}
			}
		}
	}

	// Every rule is evaluated on what the worker really exports, and promtool shows when each fires.
	rules := readFile(t, dashboards, "alerts.yml")
	testenv.Await(t, "healthy rules", func() bool {
		_, body := get(t, "http://"+address+"/api/v1/rules")
		return strings.Count(body, `"health":"ok"`) == strings.Count(rules, "- alert:")
	})
	for _, metric := range regexp.MustCompile(`sandtrail_\w+`).FindAllString(rules, -1) {
		awaitSeries(metric)
	}
	cases := readFile(t, dashboards, "alerts_test.yml")
	for _, alert := range regexp.MustCompile(`alert: (\w+)`).FindAllStringSubmatch(rules, -1) {
		if !strings.Contains(cases, `"`+alert[1]+`"`) {
			t.Errorf("alerts_test.yml never fires %s", alert[1])
		}
	}
	if output, err := exec.CommandContext(t.Context(), "promtool", "test", "rules", filepath.Join(dashboards, "alerts_test.yml")).CombinedOutput(); err != nil {
		t.Errorf("promtool: %v\n%s", err, output)
	}
}

// askAsAuditor expands Grafana's macros as it documents them, and counts the rows.
func askAsAuditor(r *fault.Rig, query string) (rows int64) {
	query = regexp.MustCompile(`\$__timeFilter\((\w+)\)`).ReplaceAllString(query, "$1 BETWEEN now() - interval '1 day' AND now()")
	query = regexp.MustCompile(`\$__timeGroupAlias\((\w+), \$__interval\)`).ReplaceAllString(query, `floor(extract(epoch from $1)/60)*60 AS "time"`)
	testenv.Must(r.T, pgx.BeginFunc(r.T.Context(), r.Store.DB(), func(tx pgx.Tx) error {
		tag, err := tx.Exec(r.T.Context(), "SET LOCAL ROLE sandtrail_auditor; "+query)
		if rows = tag.RowsAffected(); err != nil {
			return fmt.Errorf("%s: %w", query, err)
		}
		return nil
	}))
	return rows
}
