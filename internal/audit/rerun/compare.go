package rerun

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/sandtrail/sandtrail/internal/audit/query"
	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/store"
)

// contextBytes is how much of a line is shown on each side of its first difference.
const contextBytes = 60

// Difference is one way in which a rerun's outcome is not the original's.
type Difference struct {
	What     string `json:"what"`
	Original string `json:"original"`
	Rerun    string `json:"rerun"`
}

// comparedFields lists what is compared in two results, besides output and files. Times and usage are left out because
// they always differ.
var comparedFields = []struct {
	name string
	of   func(job.Result) string
}{
	{"status", func(r job.Result) string { return string(r.Status) }},
	{"verdict", func(r job.Result) string { return string(r.Verdict) }},
	{"score", func(r job.Result) string {
		if r.Score == nil {
			return ""
		}
		return fmt.Sprint(*r.Score)
	}},
	{"exit_code", func(r job.Result) string {
		if r.ExitCode == nil {
			return ""
		}
		return fmt.Sprint(*r.ExitCode)
	}},
	{"signal", func(r job.Result) string { return r.Signal }},
	{"limit", func(r job.Result) string { return string(r.Limit) }},
	{"security_events", func(r job.Result) string {
		var types []string
		for _, e := range r.SecurityEvents {
			types = append(types, string(e.Type))
		}
		slices.Sort(types)
		return strings.Join(slices.Compact(types), ", ")
	}},
}

func compare(ctx context.Context, db *store.Store, original, rerun job.Result) ([]Difference, error) {
	differences := []Difference{}
	for _, aspect := range comparedFields {
		if a, b := aspect.of(original), aspect.of(rerun); a != b {
			differences = append(differences, Difference{aspect.name, a, b})
		}
	}
	for i := range max(len(original.Tests), len(rerun.Tests)) {
		if a, b := verdictOf(original, i), verdictOf(rerun, i); a != b {
			differences = append(differences, Difference{fmt.Sprint("test ", i+1), a, b})
		}
	}
	for _, stream := range []job.Stream{job.Stdout, job.Stderr} {
		a, b := openStream(ctx, db, original, stream), openStream(ctx, db, rerun, stream)
		found, err := firstDifference(string(stream), bufio.NewReader(a), bufio.NewReader(b))
		if err := cmp.Or(err, a.Close(), b.Close()); err != nil {
			return nil, err
		}
		differences = append(differences, found...)
	}
	rows, _ := db.DB().Query(ctx, `
		WITH outputs AS NOT MATERIALIZED (SELECT job_id, path, sha256 FROM sandtrail.files WHERE role = 'output')
		SELECT 'file ' || path, coalesce(a.sha256, ''), coalesce(b.sha256, '')
		FROM (SELECT * FROM outputs WHERE job_id = $1) AS a FULL JOIN (SELECT * FROM outputs WHERE job_id = $2) AS b USING (path)
		WHERE a.sha256 IS DISTINCT FROM b.sha256 ORDER BY path`, original.ID, rerun.ID)
	return pgx.AppendRows(differences, rows, pgx.RowToStructByPos[Difference])
}

func verdictOf(r job.Result, test int) string {
	if test >= len(r.Tests) {
		return ""
	}
	return fmt.Sprint(r.Tests[test].Name, " ", r.Tests[test].Verdict)
}

// openStream reads a whole stream from the store, because a result holds only the head and tail of a long one.
func openStream(ctx context.Context, db *store.Store, r job.Result, stream job.Stream) io.ReadCloser {
	reader, writer := io.Pipe()
	go func() {
		defer writer.Close()
		for e, err := range query.Output(ctx, db, r.ID, r.Attempt) {
			if err == nil && e.Phase == job.PhaseRun && e.Stream == stream {
				_, err = writer.Write(e.Data)
			}
			if err != nil {
				writer.CloseWithError(err)
				return
			}
		}
	}()
	return reader
}

// firstDifference returns the first line at which two streams differ, or nothing if they are equal.
func firstDifference(name string, a, b *bufio.Reader) ([]Difference, error) {
	var before []byte
	for line := 1; ; {
		x, errA := a.Peek(1)
		y, errB := b.Peek(1)
		for _, err := range []error{errA, errB} {
			if err != nil && !errors.Is(err, io.EOF) {
				return nil, err
			}
		}
		if string(x) != string(y) {
			start := string(before[max(len(before)-contextBytes, 0):])
			return []Difference{{fmt.Sprintf("%s, line %d", name, line), start + restOfLine(a), start + restOfLine(b)}}, nil
		} else if len(x) == 0 {
			return nil, nil
		}
		if before = append(before, x[0]); x[0] == '\n' {
			line, before = line+1, before[:0]
		} else if len(before) > 2*contextBytes {
			before = append(before[:0], before[contextBytes:]...)
		}
		_, _ = a.Discard(1)
		_, _ = b.Discard(1)
	}
}

func restOfLine(r *bufio.Reader) string {
	rest, _ := r.Peek(contextBytes)
	return strings.SplitAfter(string(rest), "\n")[0]
}
