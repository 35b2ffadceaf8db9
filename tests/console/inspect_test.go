package console_test

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"

	"github.com/chromedp/chromedp"

	"github.com/sandtrail/sandtrail/internal/dev/testenv"
)

const desktopWidth, phoneWidth, screenHeight = 1200, 390, 860

var pictures = flag.String("pictures", "", "inspect each page at both widths in both themes, and save its pictures in this `folder`")

const (
	seriousFaults = `axe.run({ resultTypes: ["violations"], preload: false }).then(({ violations }) => violations
		.filter(({ impact }) => impact === "serious" || impact === "critical")
		.map(({ id, nodes }) => id + ": " + nodes[0].html + " " + nodes[0].failureSummary).join("\n"))`
	// Only a program's own text and tables may need scrolling sideways.
	cutOff = `$$("html, main *:not(pre, pre *, svg *, .data, .data *, .emulator *, input, select, textarea)")
		.filter((e) => e.clientWidth && e.scrollWidth > e.clientWidth + 1 && (e.matches("html") || getComputedStyle(e).overflowX !== "visible"))
		.map((e) => e.outerHTML.slice(0, 200))`
	tooSmall = `$$("main *").filter((e) => parseFloat(getComputedStyle(e).fontSize) < 11 || e.matches("svg text")).map((e) => e.outerHTML.slice(0, 200))`
)

type look struct {
	width int64
	theme string
}

// inspect checks that axe finds no serious fault in the page, and that it can be read on a phone. axe is slow, so it
// sees the narrow and the dark page only with -pictures.
func (b *tab) inspect(name string) {
	b.t.Helper()
	if b.eval("typeof axe") == "undefined" {
		_, err := chromedp.Run(b.ctx, chromedp.Evaluate[bool](b.axe+";true"))
		testenv.Must(b.t, err)
	}
	looks := []look{{phoneWidth, "dark"}, {desktopWidth, "light"}}
	if *pictures != "" {
		looks = append([]look{{phoneWidth, "light"}, {desktopWidth, "dark"}}, looks...)
	}
	for _, l := range looks {
		what := fmt.Sprintf("%s-%d-%s", name, l.width, l.theme)
		b.do(chromedp.EmulateViewport(l.width, screenHeight))
		b.eval(`($("[aria-label=Theme]") ?? {}).value = document.documentElement.dataset.theme = %s`, l.theme)
		if *pictures != "" || l.width == desktopWidth {
			equal(b.t, what+": what axe finds", b.eval(seriousFaults), "")
		}
		equal(b.t, what+": what is cut off", b.eval(cutOff), "")
		equal(b.t, what+": what is too small", b.eval(tooSmall), "")
		if *pictures != "" {
			b.eval("document.activeElement.blur()")
			picture, err := chromedp.Run(b.ctx, chromedp.FullScreenshot(100))
			testenv.Must(b.t, err)
			testenv.Must(b.t, os.MkdirAll(*pictures, 0o700))
			testenv.Must(b.t, os.WriteFile(filepath.Join(*pictures, what+".png"), picture, 0o600))
		}
	}
}
