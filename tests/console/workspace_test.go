package console_test

import (
	"io"
	"net/http"
	"net/url"
	"path/filepath"
	"strings"
	"testing"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"

	"github.com/sandtrail/sandtrail/internal/api/apikey"
	"github.com/sandtrail/sandtrail/internal/dev/testenv"
)

func workspace(t *testing.T, r *rig) {
	b := r.signedIn()
	b.follow("Workspaces")
	b.fill("[name=runtime]", "python")
	b.press("[name=name]", "review\r")
	b.shows("h1", "Workspace review")

	b.follow("Files")
	b.shows("main", "This folder is empty")

	// In a console without xterm.js, a shell takes its input line by line.
	restore := b.refuse("/vendor/", http.StatusNotFound)
	b.follow("Terminal")
	b.follow("Start a shell")
	b.press("[name=line]", "mkdir site; echo $((6*7)) | tee site/a\r")
	b.shows(".terminal", "42\n")
	restore()
	b.do(chromedp.Reload())
	b.eval("window.confirm = () => true")
	b.shows(".xterm-rows", "42")
	// chromedp would send each key twice, since it types a character even if the page has taken its key.
	_, err := chromedp.Call(b.ctx, input.InsertText, input.InsertTextParams{Text: `printf '\e[38;2;1;200;3m%s\n' $((COLUMNS>99))wide`})
	testenv.Must(t, err)
	b.press(".xterm textarea", "\r")
	b.awaits("rgb(1, 200, 3)", `getComputedStyle($$(".xterm-rows span").find((e) => e.textContent === "1wide")).color`)
	equal(t, "xterm's own styles", b.eval(`getComputedStyle($(".xterm-rows")).fontSize`), "13px")
	attachments := `SELECT count(*) FROM audit.events JOIN audit.jobs j USING (job_id)
		WHERE j.tenant = $1 AND convert_from(body, 'UTF8')::jsonb->>'action' = 'attach'`
	equal(t, "attachments on the record, one for each visit", testenv.Query[int](t, r.Store, attachments, r.tenant), 2)
	b.inspect("terminal")

	b.follow("Files")
	b.follow("site/")
	b.do(chromedp.SetUploadFiles(chromedp.CSS("[type=file]"), []string{filepath.Join(writeFiles(t, map[string]string{"index.html": "served"}), "index.html")}))
	b.lists("[data-heading=Name]", "a", "index.html")
	b.use("a")
	b.lists(panel("a")+" pre", "42\n")
	b.inspect("files")
	b.use("Remove a")
	b.lists("[data-heading=Name]", "index.html")

	b.follow("Processes")
	b.fill("[name=cmd]", "python3 -m http.server -d site 8000")
	b.use("Start a process")
	b.shows("tbody", "http.server")
	b.inspect("processes")
	b.follow("Previews")
	b.use("Make a preview")
	b.shows("tbody a", "localhost")
	preview := b.eval(`$("tbody a").href`)
	testenv.Await(t, "the preview", func() bool { return r.fetchPreview(preview) == "served" })
	b.inspect("previews")
	b.use("Revoke all")
	b.counts("tbody a", 0)
	contains(t, "the revoked preview", r.fetchPreview(preview), "expired")

	b.follow("Timeline")
	b.shows(".timeline", "http.server", "running", "site/index.html", "by operator")
	b.inspect("timeline")

	b.follow("Snapshots")
	b.use("Take a snapshot")
	b.counts("tbody tr", 1)
	b.inspect("snapshots")
	b.press("[name=name]", "attempt\r")
	b.shows("h1", "Workspace attempt")
	b.follow("Files")
	b.lists("[data-heading=Name]", "site/")
	b.follow("Close")
	b.eval(`window.prompt = () => "restored"`)
	b.press(panel("Snapshots")+" tbody button", "\r")
	b.shows("h1", "Workspace restored")
	b.use("Pause")
	b.shows(".heading", "paused")
	b.follow("Workspaces")
	b.lists("[data-heading=Name]", "restored", "review")
	b.inspect("workspaces")

	testenv.Must(t, r.Client.Workspace("review").Write(t.Context(), "script", 0o750, strings.NewReader(":")))
	b.visit("workspaces/review")
	b.shows(".timeline", "mode: 750")
	b.visit("workspaces/review?tab=file")
	b.shows("main .notice", "no such tab")
	b.follow("Sign out")
	b.press("#key", r.key(apikey.Read)+"\r")
	b.shows(".who", r.tenant)
	b.visit("workspaces/review?tab=terminal")
	b.shows("main .notice", "needs the scope submit")
	b.counts(".timeline", 0)
}

// fetchPreview asks the API's own address for a preview's host.
func (r *rig) fetchPreview(address string) string {
	preview, err := url.Parse(address)
	testenv.Must(r.T, err)
	request, err := http.NewRequestWithContext(r.T.Context(), http.MethodGet, r.api.String(), http.NoBody)
	testenv.Must(r.T, err)
	request.Host = preview.Host
	response, err := http.DefaultClient.Do(request)
	testenv.Must(r.T, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	testenv.Must(r.T, err)
	return string(body)
}
