package mcp

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/sandtrail/sandtrail/job"
)

const (
	// entryCost is what JSON adds to each entry of a list.
	entryCost = 24
	// A result shows this many files and security events, and this much of each path or reason.
	maxEntries    = 20
	maxLineLength = 200
)

// outcome is the part of a job's result that is shown to a model.
type outcome struct {
	ID       string     `json:"id"`
	Status   job.Status `json:"status"`
	ExitCode *int       `json:"exit_code,omitempty"`
	Signal   string     `json:"signal,omitempty"`
	Message  string     `json:"message,omitempty"`
	Notices  []string   `json:"notices,omitempty"`
	WallMS   int64      `json:"wall_ms,omitempty"`

	Stdout        string            `json:"stdout"`
	Stderr        string            `json:"stderr,omitempty"`
	SetupOutput   string            `json:"setup_output,omitempty"`
	CompileOutput string            `json:"compile_output,omitempty"`
	Files         map[string]string `json:"files,omitempty"`
	Truncated     bool              `json:"truncated,omitempty" jsonschema:"some output or files are left out"`

	Outputs   []string `json:"outputs,omitempty" jsonschema:"what a cell displayed"`
	Traceback string   `json:"traceback,omitempty"`

	SecurityEvents []string `json:"security_events,omitempty"`
	images
}

func (o outcome) status() job.Status { return o.Status }

// fitToBudget builds a response with smaller and smaller budgets until its JSON is at most twice the budget. This
// matters for control characters, which grow sixfold when escaped.
func fitToBudget[T outcome | fileChunk | processOutput | matches](budget int, within func(budget int) T) T {
	for share := 1; ; share *= 2 {
		answer := within(budget / share)
		if encoded, _ := json.Marshal(answer); len(encoded) <= 2*budget || share == 8 {
			return answer
		}
	}
}

// truncateResult divides budget among a result's texts. What a short text does not use goes to the longer ones.
func truncateResult(r job.Result, budget int) outcome {
	o := outcome{
		ID: r.ID.String(), Status: r.Status, ExitCode: r.ExitCode, Signal: r.Signal, Message: r.Message, Notices: r.Notices, Truncated: r.Truncated,
		Stdout: r.Stdout, Stderr: r.Stderr, SetupOutput: r.SetupOutput, CompileOutput: r.CompileOutput, Files: map[string]string{},
	}
	if r.Usage != nil {
		o.WallMS = r.Usage.WallMS
	}
	for _, e := range r.SecurityEvents[:min(len(r.SecurityEvents), maxEntries)] {
		words := strings.Fields(fmt.Sprintln(e.Type, e.Destination, e.Syscall, e.Limit, e.Reason))
		o.SecurityEvents = append(o.SecurityEvents, shorten(strings.Join(words, " "), maxLineLength))
	}
	files := map[string]*string{}
	for path, content := range r.Files {
		files[path] = &content
	}
	o.addCell(r.Cell)
	for _, path := range slices.Sorted(maps.Keys(r.FilesBase64)) {
		content := r.FilesBase64[path]
		files[path] = new(cmp.Or(o.attach(content), fmt.Sprintf("[%d bytes that are not text]", len(content))))
	}
	for path, blob := range r.FileBlobs {
		files[path] = new(fmt.Sprintf("[%d bytes, too many to show]", blob.Size))
	}
	paths := slices.Sorted(maps.Keys(files))
	paths, o.Truncated = paths[:min(len(paths), maxEntries)], o.Truncated || len(paths) > maxEntries
	texts := []*string{&o.Message, &o.Stdout, &o.Stderr, &o.SetupOutput, &o.CompileOutput, &o.Traceback}
	for i := range o.Outputs {
		texts = append(texts, &o.Outputs[i])
	}
	for _, path := range paths {
		texts = append(texts, files[path])
	}
	slices.SortFunc(texts, func(a, b *string) int { return cmp.Compare(len(*a), len(*b)) })
	for i, text := range texts {
		short := shorten(*text, budget/(len(texts)-i))
		*text, budget, o.Truncated = short, budget-len(short), o.Truncated || short != *text
	}
	for _, path := range paths {
		o.Files[shorten(path, maxLineLength)] = *files[path]
	}
	return o
}

// addCell gives each of a cell's last outputs as an image if it is one, and otherwise as text.
func (o *outcome) addCell(cell *job.CellResult) {
	if cell == nil {
		return
	} else if cell.Error != nil {
		o.Traceback = cell.Error.Traceback
	}
	o.Truncated = o.Truncated || len(cell.Outputs) > maxEntries
	for _, output := range cell.Outputs[max(len(cell.Outputs)-maxEntries, 0):] {
		image := output.PNG
		if len(image) == 0 {
			image = output.JPEG
		}
		o.Outputs = append(o.Outputs, cmp.Or(o.attach(image), output.Markdown, output.Text))
	}
}

// shorten cuts the middle out of text so that it fits in limit bytes. It never splits a character.
func shorten(text string, limit int) string {
	const gap = "\n[... left out ...]\n"
	if len(text) <= limit {
		return text
	} else if limit < len(gap) {
		return ""
	}
	half := (limit - len(gap)) / 2
	return strings.ToValidUTF8(text[:half], "") + gap + strings.ToValidUTF8(text[len(text)-half:], "")
}
