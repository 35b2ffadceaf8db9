package similarity

import (
	"bytes"
	_ "embed"
	"encoding/csv"
	"errors"
	"fmt"
	"html/template"
	"os"
	"path/filepath"

	"github.com/sandtrail/sandtrail/internal/lib/escape"
)

// maxShown is how many pairs the page shows side by side.
const maxShown = 200

//go:embed report.html
var pageTemplate string

var page = template.Must(template.New("report").Parse(pageTemplate))

type shownSide struct {
	Title, Share string
	Parts        []part
}

// part is a stretch of text that is all matched, or not at all.
type part struct {
	Text    string
	Matched bool
}

func (r Report) show(s Side) shownSide {
	source := r.Sources[s.Index]
	shown, text, done := shownSide{Title: source.Title, Share: percent(s.Share)}, []rune(source.Text), 0
	for _, match := range s.Matches {
		start := min(max(match[0], done), len(text))
		end := min(max(match[1], start), len(text))
		shown.Parts, done = append(shown.Parts, part{string(text[done:start]), false}, part{string(text[start:end]), true}), end
	}
	shown.Parts = append(shown.Parts, part{string(text[done:]), false})
	return shown
}

func percent(share float64) string { return fmt.Sprintf("%.0f%%", 100*share) }

// Write saves index.html, which shows the pairs side by side, and pairs.csv in a folder.
func (r Report) Write(dir string) error {
	var (
		html, sheet bytes.Buffer
		shown       [][2]shownSide
	)
	rows := [][]string{{"\uFEFFfirst", "second", "share_of_first", "share_of_second"}}
	for i, pair := range r.Pairs {
		a, b := pair[0], pair[1]
		rows = append(rows, []string{escape.Cell(r.Sources[a.Index].Title), escape.Cell(r.Sources[b.Index].Title), percent(a.Share), percent(b.Share)})
		if i < maxShown {
			shown = append(shown, [2]shownSide{r.show(a), r.show(b)})
		}
	}
	err := page.Execute(&html, struct {
		Compared, Found int
		Pairs           [][2]shownSide
	}{len(r.Sources), r.Found, shown})
	if err = errors.Join(err, csv.NewWriter(&sheet).WriteAll(rows)); err != nil {
		return err
	}
	return errors.Join(os.WriteFile(filepath.Join(dir, "index.html"), html.Bytes(), 0o600), os.WriteFile(filepath.Join(dir, "pairs.csv"), sheet.Bytes(), 0o600))
}
