// Package checkout checks repositories out with git, in a box, and keeps the results for a tenant's later jobs.
package checkout

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strconv"
	"strings"

	"github.com/sandtrail/sandtrail/executor"
	"github.com/sandtrail/sandtrail/internal/lib/spool"
	"github.com/sandtrail/sandtrail/job"
)

//go:embed checkout.sh
var script string

var commitID = regexp.MustCompile(`^[0-9a-f]{40}$`)

const (
	workdir      = "/sandbox/repo"
	certificates = "/tmp/ca.pem"
)

// Request is one job's need of a repository.
type Request struct {
	Tenant string
	Job    job.ID
	Repo   job.Repo
	// Transport takes requests whose paths are relative to the repository.
	Transport http.RoundTripper
	// Open returns a box that has git and can reach the repository. Its output goes to log too.
	Open func(ctx context.Context, log io.Writer) (*executor.Helper, error)
	// CA has the PEM certificates that git trusts.
	CA []byte
}

// fetch checks the repository out. It starts from an earlier checkout unless that is nil.
func fetch(ctx context.Context, r Request, earlier *Tree, archive *spool.Spool) (_ *Tree, err error) {
	var (
		log    firstError
		commit strings.Builder
	)
	box, err := r.Open(ctx, &log)
	if err != nil {
		return nil, err
	}
	defer box.Close()
	prepare := executor.Step{Argv: []string{"mkdir", workdir}}
	if earlier != nil {
		prepare = executor.Step{Argv: []string{"bash", "-c", `mkdir "$0" && exec tar --extract --directory "$0" ./.git`, workdir}, Stdin: earlier.Archive}
	}
	checkout := executor.Step{Argv: []string{"bash", "-c", script, "checkout", r.Repo.URL, r.Repo.Ref, strconv.Itoa(r.Repo.Depth)}, Dir: workdir}
	steps := []executor.Step{prepare}
	if len(r.CA) > 0 {
		steps = append(steps, executor.Step{Argv: []string{"bash", "-c", "cat > " + certificates}, Stdin: executor.Text(r.CA)})
		checkout.Env = []string{"GIT_SSL_CAINFO=" + certificates}
	}
	for _, step := range append(steps, checkout,
		executor.Step{Argv: []string{"git", "rev-parse", "HEAD"}, Dir: workdir, Stdout: &commit},
		executor.Step{Argv: []string{"tar", "--create", "--hard-dereference", "."}, Dir: workdir, Stdout: archive},
	) {
		step.Name = "git"
		if err := box.Run(ctx, step, false); err != nil {
			return nil, explain(r.Repo, err, log.line)
		}
	}
	t := &Tree{Commit: strings.TrimSpace(commit.String()), Archive: archive}
	if err := errors.Join(archive.Trim(), t.index(ctx, archive)); err != nil || !commitID.MatchString(t.Commit) {
		return nil, explain(r.Repo, executor.Ended{Outcome: job.Outcome{Status: job.SetupFailed, Message: "its files cannot be kept"}}, fmt.Sprint(err))
	}
	return t, nil
}

// explain adds the repository and git's own words to a step's failure.
func explain(repo job.Repo, err error, said string) error {
	ended, ok := errors.AsType[executor.Ended](err)
	if !ok || ended.Status != job.SetupFailed {
		return err
	}
	ended.Message = fmt.Sprintf("%s could not be checked out: %s", repo.URL, ended.Message)
	switch {
	case ended.Limit == job.LimitMemory || strings.Contains(said, "No space left") || strings.Contains(said, "unable to write"):
		ended.Message += "; raise limits.memory and limits.disk, or give the repository a depth"
	case strings.Contains(said, "could not read Username") && repo.Credential == "":
		ended.Message += "; it is private or does not exist, and the job names no credential for it (--repo-credential)"
	case strings.Contains(said, "could not read Username"):
		ended.Message += "; the server did not accept the credential " + repo.Credential
	case said != "":
		ended.Message += fmt.Sprintf(" (%.300s)", strings.ToValidUTF8(said, "?"))
	}
	return ended
}

// firstError keeps the first of git's lines that reports an error, which is the cause of the rest.
type firstError struct{ line string }

func (l *firstError) Write(data []byte) (int, error) {
	for line := range strings.Lines(string(data)) {
		if cause, found := strings.CutPrefix(line, "fatal: "); l.line == "" && (found || strings.HasPrefix(line, "error: ") || strings.HasPrefix(line, "tar: ")) {
			l.line = strings.TrimSpace(cause)
		}
	}
	return len(data), nil
}
