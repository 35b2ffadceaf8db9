package mcp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/sandtrail/sandtrail/internal/workspacefs"
	"github.com/sandtrail/sandtrail/job"
)

type readRequest struct {
	Workspace string `json:"workspace"`
	Path      string `json:"path" jsonschema:"under /sandbox"`
	Offset    uint   `json:"offset,omitempty" jsonschema:"the next_offset of the piece before"`
}

type writeRequest struct {
	Workspace string `json:"workspace"`
	Path      string `json:"path" jsonschema:"under /sandbox"`
	Content   string `json:"content"`
	Runtime   string `json:"runtime,omitempty" jsonschema:"decides the image for good, if this opens the workspace; by default bash; python-data for cells"`
}

func (t tools) listFiles(ctx context.Context, in inWorkspace) (workspacefs.Listing, error) {
	listing, err := workspacefs.List(ctx, t.client, in.Workspace)
	// The shallow files come first, so that a large folder of dependencies does not hide them.
	slices.SortStableFunc(listing.Files, func(a, b workspacefs.File) int { return cmp.Compare(depth(a.Path), depth(b.Path)) })
	for i, room := 0, t.budget; i < len(listing.Files); i++ {
		if room -= len(listing.Files[i].Path) + entryCost; room < 0 {
			listing = workspacefs.Listing{Files: listing.Files[:i], Truncated: true}
		}
	}
	return listing, err
}

func depth(path string) int { return strings.Count(path, "/") }

// readWhole returns a file's content with its secrets masked, and its own size.
func (t tools) readWhole(ctx context.Context, workspace, path string) (content []byte, size int64, err error) {
	file, err := workspacefs.Read(ctx, t.client, workspace, path, 0, 0)
	if err != nil {
		return nil, 0, err
	}
	defer file.Close()
	if job.Size(file.FileSize) > job.MaxInput {
		return nil, 0, fmt.Errorf("%s has %d bytes, and this tool reads files of at most %v; run a command on it", path, file.FileSize, job.MaxInput)
	}
	content, err = io.ReadAll(file)
	return content, file.FileSize, err
}

// fileChunk is a part of a file.
type fileChunk struct {
	Content string `json:"content"`
	Size    int    `json:"size" jsonschema:"of the whole file, in bytes"`
	Next    int    `json:"next_offset,omitempty" jsonschema:"absent at the end"`
	Binary  bool   `json:"binary,omitempty" jsonschema:"the file is not UTF-8, so its content is left out, or is attached as an image"`
	images
}

func readChunk(content []byte, offset, budget int) fileChunk {
	p := fileChunk{Size: len(content), Binary: !utf8.Valid(content)}
	if p.Binary {
		return p
	}
	end := min(offset+budget, len(content))
	for end < len(content) && end > offset && !utf8.RuneStart(content[end]) {
		end--
	}
	if p.Content = strings.ToValidUTF8(string(content[offset:end]), ""); end < len(content) {
		p.Next = end
	}
	return p
}

func (t tools) readFile(ctx context.Context, in readRequest) (fileChunk, error) {
	content, _, err := t.readWhole(ctx, in.Workspace, in.Path)
	offset := int(min(in.Offset, uint(len(content))))
	chunk := fitToBudget(t.budget, func(budget int) fileChunk { return readChunk(content, offset, budget) })
	if chunk.Binary {
		chunk.Content = chunk.attach(content)
	}
	return chunk, err
}

func (t tools) writeFile(ctx context.Context, in writeRequest) (done, error) {
	write := workspacefs.Write{Workspace: in.Workspace, Path: in.Path, Open: true, Runtime: in.Runtime}
	return done{true}, write.Do(ctx, t.client, strings.NewReader(in.Content))
}

type editRequest struct {
	Workspace  string `json:"workspace"`
	Path       string `json:"path" jsonschema:"under /sandbox"`
	Old        string `json:"old" jsonschema:"the exact text to replace, which must be in the file once"`
	New        string `json:"new"`
	ReplaceAll bool   `json:"replace_all,omitempty" jsonschema:"replace it wherever it is"`
}

type edited struct {
	Replaced int `json:"replaced"`
}

func (t tools) editFile(ctx context.Context, in editRequest) (edited, error) {
	content, size, err := t.readWhole(ctx, in.Workspace, in.Path)
	if err != nil {
		return edited{}, err
	} else if int64(len(content)) != size {
		return edited{}, fmt.Errorf("%s holds a secret, whose mask would be written in its place; edit it with a command", in.Path)
	}
	text, count, err := replace(string(content), in)
	if err != nil {
		return edited{}, fmt.Errorf("%s: %w", in.Path, err)
	}
	return edited{count}, workspacefs.Write{Workspace: in.Workspace, Path: in.Path}.Do(ctx, t.client, strings.NewReader(text))
}

// replace keeps the line endings of a file that has only CRLF, since models write LF.
func replace(text string, in editRequest) (_ string, count int, err error) {
	if lines := strings.Count(text, "\n"); lines > 0 && lines == strings.Count(text, "\r\n") {
		crlf := strings.NewReplacer("\r\n", "\r\n", "\n", "\r\n")
		in.Old, in.New = crlf.Replace(in.Old), crlf.Replace(in.New)
	}
	switch count = strings.Count(text, in.Old); {
	case in.Old == "":
		return "", 0, errors.New("old must not be empty; write_file replaces a whole file")
	case count == 0:
		return "", 0, errors.New("the old text is not in the file; it must match exactly, with its spaces")
	case count > 1 && !in.ReplaceAll:
		return "", 0, fmt.Errorf("the old text is in the file %d times; give more of it, or set replace_all", count)
	case job.Size(len(text)+count*(len(in.New)-len(in.Old))) > job.MaxInput:
		return "", 0, fmt.Errorf("it would grow past %v", job.MaxInput)
	}
	return strings.ReplaceAll(text, in.Old, in.New), count, nil
}
