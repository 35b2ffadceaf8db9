package grade

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/sandtrail/sandtrail/client"
	"github.com/sandtrail/sandtrail/internal/grade/similarity"
	"github.com/sandtrail/sandtrail/job"
)

// ComparesLabel is on the job of FindCopies, with the id of the batch whose submissions it compares.
const ComparesLabel = "compares"

// Included returns the files that the problem adds to submissions.
func (p *Problem) Included() map[string]string {
	files, _ := p.languages.read(p.files.under("include")) // A file that cannot be read is reported with the submissions.
	return files
}

// ReadStarter returns the code in a file, a folder or an archive that the teacher handed out.
func (l Languages) ReadStarter(name string) (map[string]string, error) {
	t, _, err := openTree(name, true)
	if err != nil {
		return nil, err
	}
	files, _, err := Submission{files: t}.read(l)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return files, nil
}

// joinSources returns a submission's sources and headers as one text, or false if it has none.
func (l Languages) joinSources(files map[string]string) (similarity.Source, bool) {
	names := slices.Sorted(maps.Keys(files))
	_, sources, err := l.sources(names)
	if err != nil {
		return similarity.Source{}, false
	}
	var text strings.Builder
	for _, name := range names {
		if slices.Contains(sources, name) || isHeader(name) {
			text.WriteString(strings.Trim(strings.ToValidUTF8(files[name], "\uFFFD"), "\n") + "\n\n")
		}
	}
	return similarity.Source{Extension: extension(sources[0]), Text: text.String()}, true
}

// FindCopies compares all submissions that have code, in one job with the labels and the priority of shared. starter has
// the files whose code flags nobody.
func (l Languages) FindCopies(ctx context.Context, c *client.Client, shared job.Job, submissions []Submission, starter []map[string]string) (similarity.Report, error) {
	var sources, handedOut []similarity.Source
	for _, s := range submissions {
		files, _, _ := s.read(l) // Its row says why it cannot be read.
		if source, hasCode := l.joinSources(files); hasCode {
			source.Name = strings.ToValidUTF8(s.Name, "\uFFFD")
			source.Title, source.Origin = cmp.Or(s.work.Student.String(), source.Name), cmp.Or(s.work.Group, source.Name)
			sources = append(sources, source)
		}
	}
	for _, files := range starter {
		for _, name := range slices.Sorted(maps.Keys(files)) {
			if l.runtimeOf(name) != "" || isHeader(name) {
				handedOut = append(handedOut, similarity.Source{Extension: extension(name), Text: strings.ToValidUTF8(files[name], "\uFFFD")})
			}
		}
	}
	if len(sources) < 2 {
		return similarity.Report{Sources: sources}, nil
	}
	j := similarity.Job(sources, handedOut)
	j.Labels, j.Priority = shared.Labels, shared.Priority
	result, err := c.Run(ctx, j)
	if err != nil {
		return similarity.Report{}, err
	}
	return similarity.Read(sources, result)
}
