package main

import (
	"archive/tar"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sandtrail/sandtrail/client"
	"github.com/sandtrail/sandtrail/internal/cli"
	"github.com/sandtrail/sandtrail/internal/lib/glob"
	"github.com/sandtrail/sandtrail/internal/lib/spool"
	"github.com/sandtrail/sandtrail/internal/lib/tartree"
	"github.com/sandtrail/sandtrail/internal/workspacefs"
	"github.com/sandtrail/sandtrail/job"
)

func workspaceGetCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "get NAME PATH...",
		Short: "Print a workspace's file, or save what matches",
		Long: `Print a workspace's file, or with --out or --tar, copy all that matches: files, folders or globs.
Modes, links and empty folders are kept.`,
		Example: "  enqueue workspace get review report.txt\n  enqueue workspace get review 'out/**' --out results\n  enqueue workspace get review . --tar > review.tar",
		Args:    cobra.MinimumNArgs(2),
	}
	out := command.Flags().String("out", "", "save the files in this `folder`")
	all := command.Flags().Bool("all", false, "with --out, also save .git, whose hooks and settings git would run")
	asTar := command.Flags().Bool("tar", false, "print a tar archive")
	command.MarkFlagsMutuallyExclusive("out", "tar")
	command.RunE = withClient(func(ctx context.Context, c *client.Client, args []string) error {
		w, globs := c.Workspace(args[0]), args[1:]
		if *out == "" && !*asTar && len(globs) == 1 {
			content, err := workspacefs.Read(ctx, c, args[0], globs[0], 0, 0)
			if err == nil {
				return printContent(content)
			} else if !errors.Is(err, client.ErrNoFile) || path.IsAbs(globs[0]) {
				return err
			}
		}
		folder := "."
		if rest, temporary := strings.CutPrefix(globs[0]+"/", "/tmp/"); temporary && len(globs) == 1 {
			folder, globs[0] = "/tmp", path.Clean(rest)
		}
		archive, err := w.Download(ctx, folder, globs...)
		switch {
		case errors.Is(err, client.ErrNotDurable) && !*asTar:
			return getByJob(ctx, c, args[0], globs, *out)
		case err != nil:
			return err
		case *asTar:
			return printContent(archive)
		}
		defer archive.Close()
		found := matches{unmatched: globs}
		if *out == "" {
			return printOnlyFile(archive, &found)
		}
		return cmp.Or(saveArchive(archive, *out, *all, &found), found.finish())
	})
	return command
}

func printContent(content io.ReadCloser) error {
	defer content.Close()
	_, err := spool.Copy(os.Stdout, content)
	return err
}

// matches tells the user of what an archive lacks.
type matches struct {
	unmatched []string
	any       bool
}

// take reports whether a header is that of a file, a folder or a link.
func (m *matches) take(header *tar.Header) bool {
	if what, isNote := tartree.LeftOut(header); isNote {
		cli.Notify("enqueue: left out %s", what)
		return false
	}
	m.any, m.unmatched = true, slices.DeleteFunc(m.unmatched, func(pattern string) bool {
		clean, _ := job.CleanPath(pattern)
		return glob.MatchFile(clean, path.Clean(header.Name))
	})
	return true
}

func (m *matches) finish() error {
	if !m.any {
		return fmt.Errorf("%s: nothing matches", m.unmatched[0])
	}
	for _, pattern := range m.unmatched {
		notifyLeftOut(pattern, "nothing matches")
	}
	return nil
}

func printOnlyFile(archive io.Reader, found *matches) error {
	content, files := spool.New("", 1<<20), 0
	defer content.Close()
	for in := tar.NewReader(archive); ; {
		header, err := in.Next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return err
		} else if !found.take(header) || header.Typeflag == tar.TypeDir {
			continue
		} else if files++; files > 1 || header.Typeflag != tar.TypeReg {
			return errors.New("that is not one regular file; give --out or --tar to copy all that matches")
		} else if _, err := spool.Copy(content, in); err != nil {
			return err
		}
	}
	if err := found.finish(); err != nil || files == 0 {
		return cmp.Or(err, errors.New("that is an empty folder; give --out or --tar to copy it"))
	}
	reader, err := content.Open(context.Background())
	if err != nil {
		return err
	}
	return printContent(reader)
}

func saveArchive(archive io.Reader, dir string, withGit bool, found *matches) error {
	root, err := openOutputFolder(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	return tartree.Unpacker{Root: root, Keep: func(header *tar.Header) bool {
		switch {
		case !found.take(header):
		case withGit || !isInGit(header.Name):
			return true
		case !isInGit(path.Dir(header.Name)):
			notifyLeftOut(header.Name, "git would run what a job put there; --all saves it")
		}
		return false
	}}.Unpack(archive)
}

// getByJob is for a workspace that a worker of the first release holds.
func getByJob(ctx context.Context, c *client.Client, workspace string, globs []string, out string) error {
	r, err := runFileJob(ctx, c, job.Job{Cmd: ":", Workspace: workspace, Outputs: globs})
	files := r.AllFiles()
	switch n := len(files); {
	case err != nil:
		return err
	case n == 0 && len(r.SkippedFiles) > 0:
		return fmt.Errorf("%s: %s", r.SkippedFiles[0].Path, r.SkippedFiles[0].Reason)
	case out != "":
		return saveFiles(ctx, out, r)
	case n+len(r.SkippedFiles) != 1:
		return fmt.Errorf("%d paths match; give --out to save them", n+len(r.SkippedFiles))
	}
	content, err := slices.Collect(maps.Values(files))[0].Open(ctx)
	if err != nil {
		return err
	}
	return printContent(content)
}
