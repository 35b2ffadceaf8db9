package dockerfile

import (
	"archive/tar"
	"bufio"
	"bytes"
	"compress/bzip2"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/moby/buildkit/frontend/dockerfile/instructions"
	"github.com/moby/patternmatcher"
	"github.com/moby/patternmatcher/ignorefile"

	"github.com/sandtrail/sandtrail/internal/environment/plan"
	"github.com/sandtrail/sandtrail/internal/lib/copytar"
)

const maxIgnorePatterns = 1000

var errExclude = errors.New("--exclude is not supported; list those files in .dockerignore")

// buildContext is the files that a Dockerfile can copy.
type buildContext struct {
	files   fs.FS
	ignored *patternmatcher.PatternMatcher
}

func openContext(b Build) (c buildContext, err error) {
	if c.files, err = fs.Sub(b.Files, b.Context); err != nil {
		return c, fmt.Errorf("the build's context %.200s is outside the repository", b.Context)
	}
	name := b.Path + ".dockerignore"
	text, err := plan.ReadText(b.Files, name)
	if errors.Is(err, fs.ErrNotExist) {
		name = path.Join(b.Context, ".dockerignore")
		text, err = plan.ReadText(b.Files, name)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return c, err
	}
	patterns, err := ignorefile.ReadAll(strings.NewReader(text))
	if len(patterns) > maxIgnorePatterns {
		err = fmt.Errorf("it has more than %d patterns", maxIgnorePatterns)
	} else if err == nil {
		c.ignored, err = patternmatcher.New(patterns)
	}
	if err != nil {
		return c, fmt.Errorf("%s: %w", name, err)
	}
	return c, nil
}

func (c buildContext) ignores(name string) bool {
	matches, _ := c.ignored.MatchesOrParentMatches(name) // The patterns have been checked.
	return matches
}

// files returns an input from a stage or an image, or if from is empty, from the context.
func (p *planner) files(ctx context.Context, s *stage, from string, sources copytar.Sources) (*plan.Input, error) {
	if from == "" {
		return plan.Packed(ctx, func(to io.Writer) error {
			return copytar.Pack(to, p.context.files, sources, func(name string) bool { return ctx.Err() != nil || p.context.ignores(name) })
		})
	}
	source, err := p.source(ctx, s, from)
	if err != nil {
		return nil, err
	}
	return source.Files(sources), nil
}

func (s *stage) destination(c instructions.SourcesAndDest, owner, mode string) copytar.Destination {
	to := copytar.Destination{Path: s.absolute(c.DestPath), Owner: owner, Mode: mode}
	if len(c.SourcePaths)+len(c.SourceContents) > 1 {
		to.Path += "/"
	}
	return to
}

func (p *planner) copy(ctx context.Context, s *stage, name string, c *instructions.CopyCommand) error {
	if len(c.ExcludePatterns) > 0 {
		return errExclude
	}
	to := s.destination(c.SourcesAndDest, c.Chown, c.Chmod)
	for _, document := range c.SourceContents {
		s.Copy(name, plan.File(document.Path, 0o644, document.Data), to)
	}
	if len(c.SourcePaths) == 0 {
		return nil
	}
	input, err := p.files(ctx, s, c.From, copytar.Sources{Patterns: c.SourcePaths, Parents: c.Parents})
	s.Copy(name, input, to)
	return err
}

func (p *planner) add(ctx context.Context, s *stage, name string, c *instructions.AddCommand) error {
	if len(c.ExcludePatterns) > 0 {
		return errExclude
	}
	to := s.destination(c.SourcesAndDest, c.Chown, c.Chmod)
	for _, document := range c.SourceContents {
		s.Copy(name, plan.File(document.Path, 0o644, document.Data), to)
	}
	for _, source := range c.SourcePaths {
		address, _, _ := strings.Cut(source, "#")
		checksum, isSHA256 := strings.CutPrefix(c.Checksum, "sha256:")
		switch remote := strings.Contains(source, "://"); {
		case strings.HasPrefix(source, "git@") || remote && strings.HasSuffix(address, ".git"):
			return errors.New("ADD of a git repository is not supported; use RUN git clone")
		case remote && (c.Unpack != nil && *c.Unpack || c.Checksum != "" && !isSHA256):
			return errors.New("ADD of a URL takes no --unpack, and only a --checksum of sha256")
		case remote:
			s.Copy(name, &plan.Input{URL: source, SHA256: checksum}, to)
		default:
			if err := p.addLocal(ctx, s, name, source, to, c.Unpack == nil || *c.Unpack); err != nil {
				return err
			}
		}
	}
	return nil
}

func (p *planner) addLocal(ctx context.Context, s *stage, name, source string, to copytar.Destination, unpack bool) error {
	matches, _ := fs.Glob(p.context.files, strings.TrimPrefix(path.Clean("/"+source), "/"))
	if matches = slices.DeleteFunc(matches, p.context.ignores); len(matches) == 0 {
		matches = []string{source} // Packing it says what is wrong.
	}
	for _, match := range matches {
		input, err := p.files(ctx, s, "", copytar.Sources{Patterns: []string{match}})
		if err != nil {
			return err
		}
		at := to
		if isArchive := p.readArchive(match, func(archive io.Reader) error {
			_, err := tar.NewReader(archive).Next()
			return err
		}); unpack && errors.Is(isArchive, errCompression) {
			return fmt.Errorf("%s: %w", match, isArchive)
		} else if unpack && isArchive == nil {
			at.Path, input.Pack = at.Path+"/", func(to io.Writer) error {
				return p.readArchive(match, func(archive io.Reader) error {
					_, err := io.Copy(to, archive)
					return err
				})
			}
		}
		s.Copy(name, input, at)
	}
	return nil
}

var errCompression = errors.New("ADD unpacks only gzip and bzip2; copy the file, and unpack it with RUN")

// readArchive passes use a file of the context, without its compression.
func (p *planner) readArchive(name string, use func(io.Reader) error) error {
	file, err := p.context.files.Open(name)
	if err != nil {
		return err
	}
	defer file.Close()
	buffered := bufio.NewReader(file)
	content := io.Reader(buffered)
	switch start, _ := buffered.Peek(4); {
	case bytes.HasPrefix(start, []byte("\x1f\x8b")):
		if content, err = gzip.NewReader(buffered); err != nil {
			return err
		}
	case bytes.HasPrefix(start, []byte("BZh")):
		content = bzip2.NewReader(buffered)
	case string(start) == "\xfd7zX" || string(start) == "\x28\xb5\x2f\xfd":
		return errCompression
	}
	return use(content)
}
