package console_test

import (
	"net/http"
	"strings"
	"syscall"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/sandtrail/sandtrail/internal/api/apikey"
	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/store"
)

func signIn(t *testing.T, r *rig) {
	b := r.browser.open(t, newProxy(t, r.api), "#/ledger")
	b.press("#key", "wrong\r")
	b.shows("[role=alert]", "not known")
	b.inspect("sign-in")
	b.counts(`a[href$="auth/login"]`, 0)
	b.fill("#key", r.key())
	b.use("Sign in")
	b.shows("main", "Root hash")

	policy := b.eval(`fetch(".").then((answer) => answer.headers.get("Content-Security-Policy"))`)
	equal(t, policy, strings.Contains(policy, "default-src 'none'") && !strings.Contains(policy, "unsafe"), true)
	equal(t, "other origins", b.eval(`performance.getEntriesByType("resource").filter((e) => !e.name.startsWith(%s)).length`, b.url), "0")

	b.fill("[aria-label=Theme]", "dark")
	b.do(chromedp.Reload())
	b.shows("main", "Root hash")
	equal(t, "the theme", b.eval("document.documentElement.dataset.theme"), "dark")
	b.follow("Sign out")
	equal(t, "what is kept", b.eval("sessionStorage.length"), "0")
}

// A key sees the parts that its scopes open, and no link leads it to a refusal.
func scopes(_ *testing.T, r *rig) {
	batch := r.batch(job.Job{Cmd: "echo hello", Files: map[string]string{"given": "text"}})
	b := r.signedIn()
	for _, c := range []struct {
		scope            apikey.Scope
		sections, panels string
	}{
		{apikey.Read, "Jobs|Workspaces", "Output|Code|Files|Details"},
		{apikey.Audit, "Jobs|Security|Reads|Changes|Ledger|Keys", "Files|Proof|Timeline|Details"},
	} {
		b.next(func() { b.eval("location.hash = %s", "#key="+r.key(c.scope)) })
		b.lists("[aria-label=Sections] a", c.sections)
		b.follow(short(batch.Jobs[0]))
		b.lists("h2", c.panels)
		b.awaits("Job "+short(batch.Jobs[0])+" · Sandtrail", "document.title")
		b.counts("[role=alert]", 0)
		b.follow(short(batch.ID))
		b.counts(`main a[href$="`+batch.Jobs[0].String()+`"]`, 1)
	}
	b.visit("fleet")
	b.shows("main", "This page needs the scope admin. Your key has audit.")

	// A key of every tenant also sees whose a job is. Of an erased job, the record is left.
	r.OK("audit", "erase", batch.Jobs[0].String(), "--reason", "asked")
	everyone := *r
	everyone.tenant = store.AnyTenant
	b.next(func() { b.eval("location.hash = %s", "#key="+everyone.key(apikey.Read, apikey.Audit)) })
	b.visit("jobs?tenant=" + r.tenant)
	b.lists("[data-heading=Tenant]", r.tenant)
	b.follow(short(batch.Jobs[0]))
	b.shows("main", "has been erased")
	b.lists("h2", "Proof|Timeline|Details")
	b.counts("[role=alert]", 0)
	b.visit("nowhere")
	b.awaits("No such page · Sandtrail", "document.title")
}

func outage(_ *testing.T, r *rig) {
	b := r.signedIn()
	b.visit("ledger")
	b.shows("main", "up to date", "Updated")
	restore := b.hang("/v1/")
	b.shows("main", "not known", "The server does not answer", "What you see was loaded")
	b.inspect("outage")
	restore()
	b.shows(".heading", "up to date")
	b.counts(".alerts > *", 0)

	// A page that could not be loaded at all recovers too.
	restore = b.refuse("/v1/", http.StatusBadGateway)
	b.do(chromedp.Reload())
	b.shows(".alerts", "502", "Trying again")
	restore()
	b.shows("main", "Root hash")
	b.counts(".alerts > *", 0)
}

func emptyFleetAndLostWorker(_ *testing.T, r *rig) {
	id := r.endless(job.Job{Cmd: "echo working"})
	b := r.signedIn()
	b.visit("fleet?minutes=1440")
	b.shows("main", "Start one with worker run", "0 of 0")
	b.shows(panel("Why jobs wait"), short(id))
	b.inspect("empty-fleet")

	// The figures are live, however long the history is.
	lost := r.Worker("run", "--slots", "3")
	b.shows(".figures", "1 of 3")
	b.counts(".chart svg", 2)
	b.inspect("fleet")
	b.visit("jobs/" + id.String())
	b.lists(".terminal", "working\n")
	lost.Signal(syscall.SIGKILL)
	r.Worker("run")
	b.lists(".terminal", "working\nThe worker was lost. Attempt 2 starts from the beginning.\nworking\n")
	b.shows(".timeline", "Lost")
}
