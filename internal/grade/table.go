package grade

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// Table formats rows for a terminal, below a heading. It has columns for students and adjustments only if a row needs them.
func Table(rows []Row) [][]string {
	const afterScore = 3
	students := slices.ContainsFunc(rows, func(r Row) bool { return r.Student.ID != "" || r.Late })
	adjusted := slices.ContainsFunc(rows, func(r Row) bool { return len(r.Adjustments) > 0 })
	var table [][]string
	add := func(cells []string, student, late, adjustedScore string) {
		if adjusted {
			cells = slices.Insert(cells, afterScore, adjustedScore)
		}
		if students {
			cells = slices.Insert(cells, 1, student, late)
		}
		table = append(table, cells)
	}
	add([]string{"SUBMISSION", "VERDICT", "SCORE", "CPU", "MEMORY", "NOTE"}, "STUDENT", "LATE", "ADJUSTED")
	for _, r := range rows {
		late, score := "-", "-"
		if r.Late {
			late = "late"
		}
		if r.AdjustedScore != nil {
			score = fmt.Sprintf("%.6g/%s", *r.AdjustedScore, formatScore(r.MaxScore))
		} else if r.AdjustedPercent != nil {
			score = fmt.Sprintf("%.4g%%", *r.AdjustedPercent)
		}
		add(r.cells(), cmp.Or(r.Student.String(), "-"), late, score)
	}
	return table
}

func (r Row) cells() []string {
	const maxNoteLength = 140
	note, _, more := strings.Cut(r.note(), "\n")
	if cut := fmt.Sprintf("%.*s", maxNoteLength, note); more || cut != note {
		note = cut + "..."
	}
	if len(r.Similar) > 0 && r.IdenticalTo == "" {
		note = strings.TrimSuffix("similar to "+listSome(r.Similar)+"; "+note, "; ")
	} else if r.IdenticalTo != "" {
		note = strings.TrimSuffix("identical to "+r.IdenticalTo+"; "+note, "; ")
	}
	if len(r.Adjustments) > 0 {
		note = strings.TrimSuffix(r.Adjustments.String()+"; "+note, "; ")
	}
	cells := []string{cmp.Or(r.Submission, "-"), r.Outcome(), "-", "-", "-", note}
	if r.Score != nil {
		cells[2] = strings.TrimSuffix(fmt.Sprintf("%.6g/%s", *r.Score, formatScore(r.MaxScore)), "/")
	}
	if r.usage.MemoryBytes > 0 {
		cells[3], cells[4] = fmt.Sprintf("%.2f s", float64(r.Slowest())/1000), fmt.Sprintf("%d MiB", r.usage.MemoryBytes>>20)
	}
	return cells
}
