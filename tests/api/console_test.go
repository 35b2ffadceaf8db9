package api_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/sandtrail/sandtrail/internal/api/apikey"
	"github.com/sandtrail/sandtrail/internal/dev/testenv"
	"github.com/sandtrail/sandtrail/job"
)

// tab is a page of headless Chromium, for which no host but 127.0.0.1 exists.
type tab struct {
	t   *testing.T
	ctx context.Context //nolint:containedctx // It is chromedp's handle of the tab.
}

// openTab fails the test on any exception, and on anything that the page's policy blocks.
func openTab(t *testing.T) tab {
	program, err := exec.LookPath("chromium")
	testenv.Must(t, err)
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(program), chromedp.DisableGPU, chromedp.WindowSize(1280, 900),
		chromedp.WSURLReadTimeout(testenv.Patience), chromedp.Flag("no-sandbox", os.Geteuid() == 0), chromedp.Flag("no-proxy-server", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"), chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true))
	ctx, closeBrowser := chromedp.NewExecAllocator(t.Context(), options...)
	ctx, closeTab := chromedp.NewContext(ctx)
	testenv.Must(t, chromedp.Do(ctx))
	var listening sync.WaitGroup
	messages := chromedp.Console(ctx)
	listening.Go(func() {
		for m, err := range messages {
			if err != nil {
				return
			} else if m.Exception != nil || m.Source == "security" {
				t.Errorf("the page says: %v", m)
			}
		}
	})
	t.Cleanup(func() {
		closeTab()
		closeBrowser()
		listening.Wait()
	})
	return tab{t, ctx}
}

func (b tab) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, testenv.Patience)
	defer cancel()
	testenv.Must(b.t, chromedp.Do(ctx, steps...))
}

func (b tab) eval(expression string) string {
	b.t.Helper()
	value, err := chromedp.Run(b.ctx, chromedp.Evaluate[string]("String("+expression+")"))
	testenv.Must(b.t, err)
	return value
}

// shows returns once an element's text holds all of the parts.
func (b tab) shows(selector string, parts ...string) {
	b.t.Helper()
	for _, part := range parts {
		testenv.Await(b.t, fmt.Sprintf("%s to show %q", selector, part), func() bool {
			return strings.Contains(b.eval("document.querySelector("+encode(selector)+")?.textContent"), part)
		})
	}
}

// press uses a control by the keyboard. The page may redraw it meanwhile, and must then keep the focus on it.
func (b tab) press(selector, keys string) {
	b.t.Helper()
	testenv.Await(b.t, selector, func() bool {
		return b.eval("(e => (e?.focus(), e === document.activeElement))(document.querySelector("+encode(selector)+"))") == "true"
	})
	b.do(chromedp.KeyEvent(keys))
}

func console(t *testing.T, r *rig) {
	const markup = `<img src=x onerror="document.title='run'"></pre><script>document.title='run'</script>`
	c := r.caller()
	hostile := c.endless("# " + markup + "\n" + `echo "$1"; printf '\xc3'; sleep 0.1; printf '\xa9\033[2J\n'`)
	hostile.Args, hostile.Labels["note"], hostile.Files = []string{markup}, markup, map[string]string{"<b>.html": markup}
	batch, err := c.client().SubmitBatch(t.Context(), []job.Job{
		{Cmd: "echo 1", Tests: []job.Test{{Name: markup, Expected: "2"}}}, hostile, {Cmd: "yes", Limits: job.Limits{Output: 1}},
	})
	testenv.Must(t, err)
	live := batch.Jobs[1].String()
	policy := caller{t: t, url: r.url}.do("GET /", "").is(200, "<title>Sandtrail").header.Get("Content-Security-Policy")
	equal(t, policy, strings.Contains(policy, "default-src 'none'") && !strings.Contains(policy, "unsafe"), true)

	b := openTab(t)
	b.do(chromedp.Navigate(r.url))
	b.press("#key", "wrong\r")
	b.shows("[role=alert]", "not known")
	b.press("#key", c.token+"\r")
	b.shows("main", "Hosts", "of 16", "Wait before starting")
	equal(t, "charts", b.eval(`document.querySelectorAll("svg.chart").length`), "2")

	b.press(`nav a[href="#/jobs"]`, kb.Enter)
	b.shows("tbody", markup, live[24:])
	b.press("[role=search] input", "endless="+hostile.Labels["endless"]+"\r")
	testenv.Await(t, "one job to be found", func() bool { return b.eval(`document.querySelectorAll("tbody tr").length`) == "1" })
	b.press(`tbody a[href^="#/batches/"]`, kb.Enter)
	b.shows(".cells", "WA", "out")
	b.press(".cells a", kb.ArrowRight+kb.Enter)

	b.shows("h1", "Job "+live[24:])
	b.shows(".terminal", markup+"\né␛[2J\n")
	b.shows("[aria-label=Code]", markup)
	b.shows("main", "running", "<b>.html")
	equal(t, "elements from the job", b.eval(`document.querySelectorAll("main img, main script, main b").length + document.title`), "0Jobs · Sandtrail")
	b.eval("window.confirm = () => true")
	b.press("button.danger", kb.Enter)
	b.shows(".timeline", "Cancelled by ada", "Ended cancelled")
	b.shows("[aria-label=Proof]", "Download the receipt")
	b.press("section[aria-label=Output] button", kb.Enter)
	b.shows("section[aria-label=Output]", "Replay", markup+"\né␛[2J\n")

	b.eval(`location.hash = "#/jobs/` + batch.Jobs[0].String() + `"`)
	b.shows("[aria-label=Tests]", markup, "WA")
	b.press(`nav a[href="#/security"]`, kb.Enter)
	b.shows("tbody", "limit exceeded", batch.Jobs[2].String()[24:])
	b.press(`nav a[href="#/ledger"]`, kb.Enter)
	b.shows("main", "Root hash", "sandtrail/v1/")

	// A key sees the parts that its scopes open, and meets no refusal.
	for scope, want := range map[apikey.Scope]string{apikey.Read: "Jobs Output,Code,Files,Details", apikey.Audit: "JobsSecurityLedger Files,Proof,Timeline,Details"} {
		b.eval(`location.hash = "#key=` + r.key(c.tenant, scope).token + `"`)
		b.shows("tbody", live[24:])
		b.press(`a[title="`+live+`"]`, kb.Enter)
		b.shows("main", "Details")
		equal(t, string(scope), b.eval(`document.querySelector("nav").textContent + " " + [...document.querySelectorAll("h2, [role=alert]")].map(h => h.textContent)`), want)
	}
	equal(t, "other origins", b.eval(`performance.getEntriesByType("resource").filter(e => !e.name.startsWith(location.origin)).length`), "0")
}
