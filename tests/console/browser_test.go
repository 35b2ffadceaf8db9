package console_test

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	cdpbrowser "github.com/chromedp/cdproto/browser"
	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"

	"github.com/sandtrail/sandtrail/internal/dev/testenv"
)

// browser is headless Chromium, for which no host but 127.0.0.1 exists.
type browser struct {
	ctx context.Context //nolint:containedctx // It is chromedp's handle.
	// axe is the source of axe-core.
	axe string
}

func startBrowser(t *testing.T) *browser {
	program, err := exec.LookPath("chromium")
	testenv.Must(t, err)
	modules := testenv.NodeModules(t, "console-axe", filepath.Join(testenv.Root(), "tests/console/testdata/package.json"))
	axe, err := os.ReadFile(filepath.Join(modules, "axe-core/axe.min.js"))
	testenv.Must(t, err)
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(program), chromedp.DisableGPU, chromedp.IgnoreCertErrors,
		chromedp.WSURLReadTimeout(testenv.Patience), chromedp.Flag("no-sandbox", os.Geteuid() == 0), chromedp.Flag("no-proxy-server", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"), chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true))
	ctx, stop := chromedp.NewExecAllocator(context.WithoutCancel(t.Context()), options...)
	ctx, closeFirstTab := chromedp.NewContext(ctx)
	t.Cleanup(func() {
		closeFirstTab()
		stop()
	})
	testenv.Must(t, chromedp.Do(ctx))
	return &browser{ctx, string(axe)}
}

// tab is a page with storage and downloads of its own.
type tab struct {
	*proxy
	t              testing.TB
	ctx            context.Context //nolint:containedctx // It is chromedp's handle.
	axe, downloads string
}

// open fails the test on any exception, and on anything that the page's policy blocks.
func (b *browser) open(t testing.TB, through *proxy, address string) *tab {
	downloads := t.TempDir()
	ctx, closeTab := chromedp.NewContext(b.ctx, chromedp.WithNewBrowserContext())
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
		listening.Wait()
	})
	_, err := chromedp.Call(ctx, emulation.SetFocusEmulationEnabled, emulation.SetFocusEmulationEnabledParams{Enabled: true})
	testenv.Must(t, err)
	_, err = chromedp.CallBrowser(ctx, cdpbrowser.SetDownloadBehavior, cdpbrowser.SetDownloadBehaviorParams{
		Behavior: "allow", BrowserContextID: chromedp.FromContext(ctx).BrowserContextID, DownloadPath: downloads,
	})
	testenv.Must(t, err)
	opened := &tab{through, t, ctx, b.axe, downloads}
	opened.do(chromedp.EmulateViewport(desktopWidth, screenHeight), chromedp.Navigate(through.url+"/console/"+address))
	opened.eval("window.confirm = () => true")
	return opened
}

func (b *tab) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, testenv.Patience)
	defer cancel()
	testenv.Must(b.t, chromedp.Do(ctx, steps...))
}

// try evaluates JavaScript, in which $ and $$ select elements. Each %s stands for one of the texts, quoted.
func (b *tab) try(expression string, texts ...string) (string, error) {
	for _, text := range texts {
		quoted, _ := json.Marshal(text)
		expression = strings.Replace(expression, "%s", strings.ReplaceAll(string(quoted), "%", `\x25`), 1)
	}
	ctx, cancel := context.WithTimeout(b.ctx, testenv.Patience)
	defer cancel()
	return chromedp.Run(ctx, chromedp.Evaluate[string](
		"(async ($, $$) => String(await ("+expression+")))((s) => document.querySelector(s), (s) => [...document.querySelectorAll(s)])", chromedp.EvalAwaitPromise))
}

func (b *tab) eval(expression string, texts ...string) string {
	b.t.Helper()
	value, err := b.try(expression, texts...)
	testenv.Must(b.t, err)
	return value
}

// awaits returns once an expression has a value. Unlike testenv.Await, it says what the page shows if that never happens.
func (b *tab) awaits(want, expression string, texts ...string) {
	b.t.Helper()
	for deadline := time.Now().Add(testenv.Patience); ; time.Sleep(40 * time.Millisecond) {
		got, err := b.try(expression, texts...)
		if got == want {
			return
		} else if time.Now().After(deadline) {
			b.t.Fatalf("%s with %q: got %.300q and %v, want %q. The page shows:\n%.1500q", expression, texts, got, err, want, b.eval("document.body.innerText"))
		}
	}
}

// shows returns once the text of the elements holds all of the parts.
func (b *tab) shows(selector string, parts ...string) {
	b.t.Helper()
	for _, part := range parts {
		b.awaits("true", "$$(%s).some((e) => e.textContent.includes(%s))", selector, part)
	}
}

// lists returns once the elements' texts are these.
func (b *tab) lists(selector string, texts ...string) {
	b.t.Helper()
	b.awaits(strings.Join(texts, "|"), `$$(%s).map((e) => e.textContent).join("|")`, selector)
}

func (b *tab) counts(selector string, n int) {
	b.t.Helper()
	b.awaits(fmt.Sprint(n), "$$(%s).length", selector)
}

// next does something that opens a page, and returns once the one before is gone.
func (b *tab) next(leave func()) {
	b.t.Helper()
	b.eval(`window.left = $("main")`)
	leave()
	b.awaits("false", "left.isConnected")
}

func (b *tab) visit(page string) {
	b.t.Helper()
	b.next(func() {
		b.eval(`location.hash === %s ? dispatchEvent(new Event("hashchange")) : (location.hash = %s)`, "#/"+page, "#/"+page)
	})
}

// press types into a control.
func (b *tab) press(selector, keys string) {
	b.t.Helper()
	b.awaits("true", "($(%s).focus(), $(%s) === document.activeElement)", selector, selector)
	b.do(chromedp.KeyEvent(keys))
}

// fill sets a control's value at once.
func (b *tab) fill(selector, value string) {
	b.t.Helper()
	b.awaits(value, `((e) => (e.value = %s, ["input", "change"].forEach((type) => e.dispatchEvent(new Event(type))), e.value))($(%s))`, value, selector)
}

const findControl = `$$("a, button, summary").find((e) => (e.ariaLabel ?? e.textContent) === %s)`

// use activates the first link or button with a name. It does so in one step, since the page may move the focus.
func (b *tab) use(name string) {
	b.t.Helper()
	b.awaits("true", "((e) => (e.focus(), e.click(), true))("+findControl+")", name)
}

// follow is use for a control that opens a page.
func (b *tab) follow(name string) {
	b.t.Helper()
	b.next(func() { b.use(name) })
}

// middleOf returns where a control is on the screen.
func (b *tab) middleOf(name string) (x, y float64) {
	b.t.Helper()
	b.awaits("true", "Boolean("+findControl+")", name)
	_, err := fmt.Sscanf(b.eval(`((e) => (e.scrollIntoView({ block: "center" }), e = e.getBoundingClientRect(), [e.x + e.width / 2, e.y + e.height / 2]))(`+findControl+")", name), "%g,%g", &x, &y)
	testenv.Must(b.t, err)
	return x, y
}

// download uses a control, and returns the content of the file that it saves.
func (b *tab) download(control, file string) string {
	b.t.Helper()
	b.use(control)
	var content []byte
	testenv.Await(b.t, "the download of "+file, func() bool {
		partial, _ := filepath.Glob(filepath.Join(b.downloads, "*.crdownload"))
		content, _ = os.ReadFile(filepath.Join(b.downloads, file))
		return len(partial) == 0 && len(content) > 0
	})
	testenv.Must(b.t, os.Remove(filepath.Join(b.downloads, file)))
	return string(content)
}

// polls returns once the page has asked for a route twice more, and so has drawn at least one answer.
func (b *tab) polls(route string) {
	b.t.Helper()
	b.eval("performance.clearResourceTimings()")
	b.awaits("true", `performance.getEntriesByType("resource").filter((e) => e.name.endsWith(%s)).length > 1`, route)
}

func panel(title string) string { return fmt.Sprintf("section[aria-label=%q]", title) }
