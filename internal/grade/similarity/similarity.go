// Package similarity finds submissions that are alike, by running copydetect in a box, and writes a report of them.
package similarity

import (
	_ "embed"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/sandtrail/sandtrail/job"
)

//go:embed compare.py
var compareProgram string

// Source is all of one submission's code, or some starter code, in one text.
type Source struct {
	// Name is the submission's, and Title what the report calls it.
	Name, Title string
	// Extension tells the language.
	Extension, Text string
	// Origin is the same for the members of a group, who handed in one submission together.
	Origin string
}

// Side is one submission of a pair.
type Side struct {
	Index int `json:"index"`
	// Share is the part of its own code, from 0 to 1, that the other has too.
	Share float64 `json:"share"`
	// Matches has the start and the end of each such part of its text, in characters.
	Matches [][2]int `json:"matches"`
}

// Report is the pairs that are alike, the closest first.
type Report struct {
	Sources []Source `json:"-"`
	// Found is more than len(Pairs) if there were too many to list.
	Found int       `json:"found"`
	Pairs [][2]Side `json:"pairs"`
}

// Job returns the job that compares the submissions. What they have in common with starter counts for nothing.
func Job(submissions, starter []Source) job.Job {
	const limit = job.Duration(30 * time.Minute)
	j := job.Job{
		Runtime: "similarity", Code: compareProgram, FileBlobs: map[string]job.Blob{},
		Limits: job.Limits{Wall: limit, Memory: 2 * job.GiB},
	}
	first, groups, names := map[string]int{}, make([]int, len(submissions)), make([]string, len(submissions))
	for i, s := range submissions {
		names[i] = s.Name
		if _, seen := first[s.Origin]; !seen {
			first[s.Origin] = i
		}
		j.FileBlobs[fmt.Sprintf("submissions/%d%s", i, s.Extension)], groups[i] = job.StringBlob(s.Text), first[s.Origin]
	}
	for i, s := range starter {
		j.FileBlobs[fmt.Sprintf("starter/%d%s", i, s.Extension)] = job.StringBlob(s.Text)
	}
	encoded, _ := json.Marshal(groups) // Numbers always can be.
	j.Stdin, j.Outputs = string(encoded), []string{reportFile, namesFile}
	encoded, _ = json.Marshal(names)
	j.Files = map[string]string{namesFile: string(encoded)}
	return j
}

const (
	reportFile = "pairs.json"
	// namesFile passes through the job, so that its result says whom the report's indexes stand for.
	namesFile = "names.json"
)

// ReadRecorded is Read for one who has only the result. Its Sources have only names.
func ReadRecorded(result job.Result) (Report, error) {
	var names []string
	if err := json.Unmarshal([]byte(result.Files[namesFile]), &names); err != nil {
		return Report{}, fmt.Errorf("read the names in job %s: %w", result.ID, err)
	}
	sources := make([]Source, len(names))
	for i, name := range names {
		sources[i].Name = name
	}
	return Read(sources, result)
}

// Read takes the file that the Job of some submissions wrote.
func Read(submissions []Source, result job.Result) (Report, error) {
	r := Report{Sources: submissions}
	if result.Status != job.Succeeded {
		return r, fmt.Errorf("the job %s that compares the submissions ended as %s: %s", result.ID, result.Status, result.Message)
	} else if err := json.Unmarshal([]byte(result.Files[reportFile]), &r); err != nil {
		return r, fmt.Errorf("read the report of job %s: %w", result.ID, err)
	}
	for _, pair := range r.Pairs {
		if slices.ContainsFunc(pair[:], func(s Side) bool { return s.Index < 0 || s.Index >= len(submissions) }) {
			return r, fmt.Errorf("the report of job %s names a submission that it was not given", result.ID)
		}
	}
	return r, nil
}

// Similar returns, by a submission's name, the names of those that are like it.
func (r Report) Similar() map[string][]string {
	similar := map[string][]string{}
	for _, pair := range r.Pairs {
		a, b := r.Sources[pair[0].Index].Name, r.Sources[pair[1].Index].Name
		similar[a], similar[b] = append(similar[a], b), append(similar[b], a)
	}
	return similar
}
