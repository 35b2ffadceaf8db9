package grade

import (
	"fmt"
	"maps"
	"strings"
	"time"

	"github.com/sandtrail/sandtrail/internal/grade/course"
	"github.com/sandtrail/sandtrail/job"
)

// labelText cuts text to what a label can hold.
func labelText(text string) string {
	return strings.ToValidUTF8(strings.ReplaceAll(text[:min(len(text), int(job.KiB))], "\x00", " "), "")
}

func labelStudent(labels map[string]string, s course.Student) {
	if s.ID != "" {
		labels["student"] = labelText(s.ID)
	}
	if s.Name != "" {
		labels["student_name"] = labelText(s.Name)
	}
}

// records returns the jobs that put on the record what no grading job says: why a row has no such job, and each
// adjustment. They do nothing, and their keys follow from their labels, so an unchanged one is not run again.
func (r *Run) records() (all []job.Job) {
	seen := map[string]bool{}
	for _, row := range r.rows {
		add := func(kind, reason string, labels map[string]string) {
			j := job.Job{Cmd: ":", Labels: maps.Clone(r.labels)}
			maps.Copy(j.Labels, labels)
			j.Labels["record"], j.Labels["reason"] = kind, labelText(reason)
			if labelStudent(j.Labels, row.recordedAs); row.Submission != "" {
				j.Labels["submission"] = labelText(row.Submission)
			}
			if j.Key = "grade-record/" + digest(j.Labels); !seen[j.Key] {
				j.Priority, seen[j.Key] = r.Shared.Priority, true
				all = append(all, j)
			}
		}
		switch late := map[string]string{"late": fmt.Sprint(row.Late)}; {
		case row.Missing:
			add("missing", row.Skipped, nil)
		case row.Skipped != "":
			add("skipped", row.Skipped, late)
		case row.unwanted && row.key == "":
			add("ungraded", "it has no current result, and this run graded only another student", late)
		}
		// The grading job has only the download's name, so that a change of the roster grades nothing again.
		if named := row.Student; !row.Missing && r.Class.Roster != nil && named.Name != row.downloadName {
			add("student", "the roster's name", map[string]string{"name": labelText(named.Name)})
		}
		for _, a := range row.Adjustments {
			labels := map[string]string{}
			if a.Percent != nil {
				labels["percent"] = formatScore(a.Percent)
			}
			if !a.Time.IsZero() {
				labels["time"] = a.Time.Format(time.RFC3339)
			}
			add(string(a.Kind), a.Reason, labels)
		}
	}
	return all
}
