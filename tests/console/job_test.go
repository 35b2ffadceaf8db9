package console_test

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/sandtrail/sandtrail/internal/dev/testenv"
	"github.com/sandtrail/sandtrail/job"
)

const markup = `<img src=x onerror="document.title='run'"></pre><script>document.title='run'</script>`

func liveJob(t *testing.T, r *rig) {
	id := r.endless(job.Job{
		Args: []string{markup}, Labels: map[string]string{"note": markup}, Files: map[string]string{"<b>.html": markup},
		Cmd: "# " + markup + `
			seq 100; echo "$1"; printf '\xc3'; sleep 0.1; printf '\xa9\033[2J\n\033[3'; sleep 0.1; printf '1mred\033[0m\r\n10%%\r'; sleep 0.5; printf '\033[K100%%\n'`,
	})
	b := r.signedIn()
	b.visit("jobs/" + id.String())
	const ending = markup + "\né␛[2J\nred\n100%\n"
	b.shows(".terminal", ending)
	b.shows(panel("Code"), markup)
	b.use("<b>.html")
	b.shows(panel("<b>.html"), markup)
	b.counts("main img, main script, main b", 0)
	equal(t, "the colour", b.eval(`$$(".terminal [style*=color]").map((e) => e.textContent)`), "red")
	whole := b.eval(`$(".terminal").textContent`)
	b.use("Raw")
	b.shows(".terminal", "␛[31mred␛[0m", "10%␍")
	b.use("Raw")
	b.lists(".terminal", whole)

	// The output resumes after a break, and nothing is shown twice.
	restore := b.refuse("/events", http.StatusBadGateway)
	b.disconnect()
	b.shows(".alerts", "Trying again")
	restore()
	b.counts(".alerts > *", 0)
	b.lists(".terminal", whole)

	// Polls leave the selection, the focus and the scroll position alone.
	b.eval(`($(".terminal").focus(), $(".terminal").scrollTop = 70, getSelection().selectAllChildren($("[aria-label=Details] code")))`)
	b.polls("/jobs/" + id.String())
	equal(t, "after polls", b.eval(`[getSelection(), document.activeElement.className, $(".terminal").scrollTop]`), id.String()+",terminal,70")

	// A click counts even if the page is updated in the middle of it, and its error stays.
	restore = b.refuse("/cancel", http.StatusConflict)
	x, y := b.middleOf("Cancel job")
	b.do(chromedp.MouseEvent(input.DispatchMouseEventType("mousePressed"), x, y, chromedp.ButtonLeft, chromedp.ClickCount(1)))
	b.polls("/jobs/" + id.String())
	b.do(chromedp.MouseEvent(input.DispatchMouseEventType("mouseReleased"), x, y, chromedp.ButtonLeft, chromedp.ClickCount(1)))
	b.shows("[role=alert]", "409")
	b.polls("/jobs/" + id.String())
	b.counts("[role=alert]", 1)
	b.inspect("live-job")
	restore()
	b.use("Cancel job")
	b.shows(".timeline", "Cancelled by operator", "Ended cancelled")
	b.counts("[role=alert]", 0)
	contains(t, "the receipt", b.download("Download the receipt", id.String()+".receipt.json"), `"checkpoint"`, id.String())
	b.shows(".heading", "Run again")

	// A replay only ever shows a start of the output, also after a double click.
	b.eval(`(window.seen = [], new MutationObserver(() => seen.push($(".terminal").textContent)).observe($(".terminal"), { childList: true, subtree: true }))`)
	x, y = b.middleOf("Replay")
	b.do(chromedp.MouseClickXY(x, y), chromedp.MouseClickXY(x, y, chromedp.ClickCount(2)))
	b.awaits("true", "seen.length > 0 && Boolean("+findControl+")", "Replay")
	b.lists(".terminal", whole)
	equal(t, "scrambled states", b.eval(`seen.filter((text) => !%s.startsWith(text.replace(/10%$/, "")))`, whole), "")
}

func muchOutput(t *testing.T, r *rig) {
	const half = 8 << 20
	id := r.Submit(job.Job{
		Cmd:    fmt.Sprintf("yes | head -c %d; head -c %d /dev/zero | tr '\\0' x; echo; echo end", half, half-5),
		Limits: job.Limits{Output: 17 * job.MiB},
	})
	b := r.signedIn()
	b.visit("jobs/" + id.String())
	b.shows(".terminal", "Earlier output is not shown", "x\nend\n")
	equal(t, "the page keeps about a mebibyte", b.eval(`$(".terminal").textContent.length < 1.1 * 2 ** 20`), "true")
	equal(t, "the download's size", len(b.download("Download stdout", id.String()+".stdout")), 2*half)
}

func jobContent(t *testing.T, r *rig) {
	const report = `import os, struct, sys, zlib

def chunk(kind, data):
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

rows = b"".join(b"\0" + bytes(c for x in range(240) for c in (200, x, y * 3)) for y in range(60))
header = struct.pack(">IIBBBBB", 240, 60, 8, 2, 0, 0, 0)
open("plot.png", "wb").write(b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND", b""))
open("sums.csv", "w").write('\ufeffregion,sum\r\n"north, ""upper""",16\r\n')
open("a-picture-with-a-name-that-is-much-too-long-for-a-phone.svg", "w").write("<svg><script>alert(1)</script></svg>")
os.symlink("/etc/passwd", "link.csv")
print("read", sys.stdin.read().strip(), "for", os.environ["REGION"])
`
	inputs := map[string]string{}
	for i := range 60 {
		inputs[fmt.Sprintf("data/%02d", i)] = "x"
	}
	batch := r.batch(
		job.Job{
			Runtime: "python", Code: report, Stdin: "three rows\n", Env: map[string]string{"REGION": "north"}, Setup: "echo prepared", Files: inputs,
			Outputs: []string{"*.png", "*.csv", "*.svg"},
		},
		job.Job{Runtime: "c", Code: "int main(void) { return missing; }"},
		job.Job{Runtime: "python-data", Code: "import pandas; pandas.DataFrame({'answer': [6 * 7]})", Cell: &job.Cell{}, Workspace: "cells"},
	)
	b := r.signedIn()
	b.visit("jobs/" + batch.Jobs[0].String())
	b.shows(panel("Output"), "read three rows for north")
	b.shows(panel("Standard input"), "three rows")
	b.shows(panel("Settings"), "REGION=north")
	b.shows(panel("Setup"), "echo prepared")
	b.lists(panel("Setup")+" .terminal", "prepared\n")
	b.shows(panel("Skipped files"), "link.csv")
	b.lists(panel("Files")+" tr:nth-child(-n+4) [data-heading=Role]", "output", "output", "output", "input")
	b.use("sums.csv")
	b.lists(".data :is(th, td)", "region", "sum", `north, "upper"`, "16")
	const drawing = "a-picture-with-a-name-that-is-much-too-long-for-a-phone.svg"
	b.use(drawing)
	b.lists(panel(drawing)+" pre", "<svg><script>alert(1)</script></svg>")
	b.use("plot.png")
	b.awaits("200,10,3,255", `$("canvas").getContext("2d").getImageData(10, 1, 1, 1).data`)
	b.use("Next")
	b.shows(panel("Files"), "51 to 63 of 63", "data/59")
	b.inspect("job")

	compiled := batch.Jobs[1].String()
	b.visit("jobs/" + compiled)
	b.shows(panel("Compiler output"), "undeclared")
	contains(t, "the compiler's download", b.download("Download stderr of the compile phase", compiled+".compile.stderr"), "undeclared")
	b.visit("jobs/" + batch.Jobs[2].String())
	b.lists(panel("Results of the cell")+" :is(th, td)", "index", "answer", "0", "42")
}

func runAndRunAgain(t *testing.T, r *rig) {
	b := r.signedIn()
	b.follow("Run")
	b.fill("[name=source]", "import sys\nprint(input(), sys.argv[1], open('given').read())")
	b.fill("[name=stdin]", "typed")
	b.fill("[name=fields]", `{"args": "one"}`)
	b.press("main button.primary", "\r")
	b.shows("[role=alert]", "args")
	b.fill("[name=fields]", `{"args": ["one"], "files": {"given": "file"}}`)
	b.inspect("run")
	b.press("main button.primary", "\r")
	b.lists(".terminal", "typed one file\n")
	first := b.eval("location.hash")

	b.follow("Run again")
	b.awaits("true", `$("[name=source]").value.startsWith("import sys")`)
	b.eval(`$("[name=source]").value = "print('again')\n" + $("[name=source]").defaultValue`)
	b.press("main button.primary", "\r")
	b.lists(".terminal", "again\ntyped one file\n")
	equal(t, "it is a new job", b.eval("location.hash") != first, true)
}

func batchWithReusedKeys(t *testing.T, r *rig) {
	failing := func(key string) job.Job { return job.Job{Cmd: "exit 1", Key: key} }
	r.batch(failing("a"), failing("b"))
	batch := r.batch(failing("a"), job.Job{Cmd: ":"}, failing("b"), failing("c"))
	b := r.signedIn()
	b.visit("batches/" + short(batch.ID))
	b.lists(".cells a", "✕", "✓", "✕", "✕")
	b.inspect("batch")
	b.follow("3 failed")
	b.lists(".cells a", "✕", "✕", "✕")
	b.press(".cells a", kb.ArrowRight+kb.Enter)
	b.shows("h1", short(batch.Jobs[2]))

	running, err := r.Client.SubmitBatch(t.Context(), []job.Job{{Cmd: "sleep 1000", Limits: job.Limits{Wall: job.Duration(2 * testenv.Patience)}}})
	testenv.Must(t, err)
	b.visit("batches/" + running.ID.String())
	b.lists(".cells a", "▶")
	b.use("Cancel batch")
	b.lists(".cells a", "–")
}
