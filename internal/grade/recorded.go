package grade

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sandtrail/sandtrail/client"
	"github.com/sandtrail/sandtrail/internal/grade/course"
	"github.com/sandtrail/sandtrail/internal/grade/similarity"
	"github.com/sandtrail/sandtrail/job"
)

// ErrNotGraded says that no Run made a batch.
var ErrNotGraded = errors.New("the batch was not made by `enqueue grade`, or has been erased")

// Gradebook is a class's grades, as the record of a run's batch has them. Its rows lack what only the teacher's files
// say, such as email addresses, and the output of tests.
type Gradebook struct {
	Problem string `json:"problem"`
	Rows    []Row  `json:"rows"`
	// Pairs are the submissions that the job Comparison found to be alike, the closest first.
	Pairs      []SimilarPair `json:"similar_pairs"`
	Comparison job.ID        `json:"comparison,omitzero"`
	// NewerBatch is that of a later run, which graded some of this class again: with the same tests, or on the same code.
	NewerBatch job.ID `json:"newer_batch,omitzero"`

	grading string
	// places has the index of each row until they are sorted, by its submission or else its student.
	places map[string]int
	// code has the hash of each row's code, by the same key.
	code map[string]string
}

// SimilarPair is two submissions, each with the part of its code, from 0 to 1, that the other has too.
type SimilarPair struct {
	First       string  `json:"first"`
	Second      string  `json:"second"`
	FirstShare  float64 `json:"first_share"`
	SecondShare float64 `json:"second_share"`
}

// ReadGradebook draws the gradebook from the labels and results of a batch's jobs. Erased jobs leave no row.
func ReadGradebook(ctx context.Context, c *client.Client, batch client.Batch) (*Gradebook, error) {
	g := &Gradebook{Rows: []Row{}, Pairs: []SimilarPair{}, places: map[string]int{}, code: map[string]string{}}
	firstWith := map[string]int{}
	for result, err := range c.Results(ctx, batch.Jobs) {
		switch {
		case err != nil:
			return nil, err
		case !result.ErasedAt.IsZero():
			continue
		case result.Labels["grading"] == "":
			return nil, ErrNotGraded
		}
		g.Problem, g.grading = result.Labels["problem"], result.Labels["grading"]
		at := g.placeOf(result.Labels)
		if result.Labels["record"] != "" {
			if err := g.Rows[at].addRecord(result.Labels); err != nil {
				return nil, fmt.Errorf("%w: job %s: %w", ErrNotGraded, result.ID, err)
			}
			continue
		}
		g.Rows[at].addResult(result)
		g.code[rowKey(result.Labels)] = result.CodeSHA256
		if first, seen := firstWith[result.SpecSHA256]; !seen {
			firstWith[result.SpecSHA256] = at
		} else {
			g.Rows[at].IdenticalTo, g.Rows[first].IdenticalTo = g.Rows[first].Submission, cmp.Or(g.Rows[first].IdenticalTo, g.Rows[at].Submission)
		}
	}
	if len(g.Rows) == 0 {
		return nil, ErrNotGraded
	}
	if err := cmp.Or(g.readComparison(ctx, c, batch.ID), g.findNewerBatch(ctx, c, batch.ID)); err != nil {
		return nil, err
	}
	for i := range g.Rows {
		row := &g.Rows[i]
		row.Late = row.Adjustments.Late(row.Late)
		row.adjust()
	}
	// Missing work has no submission, and comes last.
	slices.SortStableFunc(g.Rows, func(a, b Row) int { return strings.Compare(cmp.Or(a.Submission, "\xff"), cmp.Or(b.Submission, "\xff")) })
	return g, nil
}

func rowKey(labels map[string]string) string {
	return cmp.Or(labels["submission"], "\x00"+labels["student"])
}

// placeOf returns the index of the row that a job belongs to, which it adds if there is none.
func (g *Gradebook) placeOf(labels map[string]string) int {
	at, known := g.places[rowKey(labels)]
	// The samples of a data set may share a name.
	if !known || labels["record"] == "" && !g.Rows[at].ID.IsZero() {
		at = len(g.Rows)
		g.Rows, g.places[rowKey(labels)] = append(g.Rows, Row{Submission: labels["submission"]}), at
	}
	row := &g.Rows[at]
	row.Student = course.Student{ID: cmp.Or(row.Student.ID, labels["student"]), Name: cmp.Or(row.Student.Name, labels["student_name"])}
	row.Late = row.Late || labels["late"] == "true"
	return at
}

// addRecord reads what Run.records wrote.
func (r *Row) addRecord(labels map[string]string) (err error) {
	if kind := labels["record"]; kind == "missing" || kind == "skipped" || kind == "ungraded" {
		r.Missing, r.Skipped = kind == "missing", labels["reason"]
		return nil
	}
	if labels["record"] == "student" {
		r.Student.Name = cmp.Or(labels["name"], r.Student.Name)
		return nil
	}
	a := course.Adjustment{Kind: course.Kind(labels["record"]), Reason: labels["reason"]}
	if a.Kind.HasPercent() {
		a.Percent = new(float64)
		if *a.Percent, err = strconv.ParseFloat(labels["percent"], 64); err != nil || !(*a.Percent >= 0 && *a.Percent < 1e9) {
			return fmt.Errorf("its label percent is %.40q", labels["percent"])
		}
	} else if text, timed := labels["time"]; timed {
		a.Time, err = time.Parse(time.RFC3339, text)
	}
	r.Adjustments = append(r.Adjustments, a)
	return err
}

func (r *Row) addResult(result job.Result) {
	if r.ID = result.ID; !result.Status.Ended() {
		r.Skipped = fmt.Sprint("its job is still ", result.Status)
		return
	}
	r.fill(result)
	for i, t := range r.Tests {
		r.Tests[i] = job.TestResult{Name: t.Name, Verdict: t.Verdict, Score: t.Score, Usage: t.Usage, Hidden: t.Hidden}
	}
	r.CompileOutput = ""
}

// readComparison takes the pairs from the comparison that the batch's run made, if it made one.
func (g *Gradebook) readComparison(ctx context.Context, c *client.Client, batch job.ID) error {
	ids, err := c.Find(ctx, job.Filter{Labels: map[string]string{ComparesLabel: batch.String()}, Statuses: []job.Status{job.Succeeded}})
	if err != nil {
		return err
	}
	for _, id := range slices.Backward(ids) {
		result, err := c.Result(ctx, id)
		if err == nil {
			err = result.LoadFiles(ctx)
		}
		if err != nil {
			return err
		}
		// Whoever may submit jobs can give one this label, so one that is no comparison is no fault.
		report, err := similarity.ReadRecorded(result)
		if err == nil && slices.ContainsFunc(report.Sources, func(s similarity.Source) bool { return g.has(s.Name) }) {
			g.addPairs(id, report)
			break
		}
	}
	return nil
}

func (g *Gradebook) has(submission string) bool {
	_, known := g.places[submission]
	return known
}

func (g *Gradebook) addPairs(comparison job.ID, report similarity.Report) {
	g.Comparison = comparison
	for _, pair := range report.Pairs {
		if a, b := report.Sources[pair[0].Index].Name, report.Sources[pair[1].Index].Name; g.has(a) && g.has(b) {
			g.Pairs = append(g.Pairs, SimilarPair{a, b, pair[0].Share, pair[1].Share})
			first, second := &g.Rows[g.places[a]], &g.Rows[g.places[b]]
			first.Similar, second.Similar = append(first.Similar, b), append(second.Similar, a)
		}
	}
}

// findNewerBatch looks for the last job that a later run made for one of these rows.
func (g *Gradebook) findNewerBatch(ctx context.Context, c *client.Client, batch job.ID) error {
	ids, err := c.Find(ctx, job.Filter{Labels: map[string]string{"problem": g.Problem}, After: batch})
	if err != nil {
		return err
	}
	own, err := c.Find(ctx, job.Filter{Batch: batch})
	if err != nil {
		return err
	}
	ids = slices.DeleteFunc(ids, func(id job.ID) bool { return slices.Contains(own, id) })
	slices.Reverse(ids)
	for result, err := range c.Results(ctx, ids) {
		if err != nil {
			return err
		}
		// Another assignment may have a problem of the same name.
		row := rowKey(result.Labels)
		same := result.Labels["grading"] == g.grading || (result.CodeSHA256 != "" && result.CodeSHA256 == g.code[row])
		if same && g.has(row) && result.Batch.String() > batch.String() {
			g.NewerBatch = result.Batch
			break
		}
	}
	return nil
}
