package mcp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/sandtrail/sandtrail/internal/workspacefs"
	"github.com/sandtrail/sandtrail/job"
)

// The model's text is only ever an argument of these. Each prints a line for a match, and at most $1 bytes.
const (
	grepScript = `most=$1; shift
grep --recursive --line-number --with-filename --binary-files=without-match --devices=skip --exclude-dir=.git --perl-regexp "$@" |
  cut --characters=-400 | head --bytes="$most"`
	globScript = `shopt -s globstar nullglob dotglob extglob; IFS=
for name in $2; do [[ $name != @(.git/*|*/.git/*) && ( -e $name || -L $name ) ]] && printf '%s\n' "$name"; done | head --bytes="$1"`
)

const maxIncludes = 100

var braces = regexp.MustCompile(`\{[^{}]*,[^{}]*\}`)

type grepRequest struct {
	Workspace  string `json:"workspace"`
	Pattern    string `json:"pattern" jsonschema:"a regular expression, as in Perl"`
	Path       string `json:"path,omitempty" jsonschema:"a file or folder under /sandbox; by default all"`
	Include    string `json:"include,omitempty" jsonschema:"only files with such a name, such as *.{py,js}"`
	IgnoreCase bool   `json:"ignore_case,omitempty"`
}

type globRequest struct {
	Workspace string `json:"workspace"`
	Pattern   string `json:"pattern" jsonschema:"under /sandbox, such as src/**/*.{ts,js}"`
}

type matches struct {
	Matches   []string `json:"matches"`
	Truncated bool     `json:"truncated,omitempty" jsonschema:"there are more"`
	Errors    string   `json:"errors,omitempty" jsonschema:"about files that could not be searched"`
}

func (t tools) grep(ctx context.Context, in grepRequest) (matches, error) {
	// With these options, $ also matches before a carriage return.
	args := []string{"--regexp=(*ANYCRLF)(?m)" + in.Pattern}
	for names := []string{cmp.Or(in.Include, "*")}; len(names) > 0; names = names[1:] {
		if at := braces.FindStringIndex(names[0]); at == nil {
			args = append(args, "--include="+names[0])
		} else if len(args)+len(names) > maxIncludes {
			return matches{}, fmt.Errorf("include stands for more than %d patterns", maxIncludes)
		} else {
			for choice := range strings.SplitSeq(names[0][at[0]+1:at[1]-1], ",") {
				names = append(names, names[0][:at[0]]+choice+names[0][at[1]:])
			}
		}
	}
	if in.IgnoreCase {
		args = append(args, "--ignore-case")
	}
	if in.Path != "" {
		args = append(args, "--", in.Path)
	}
	return t.search(ctx, in.Workspace, grepScript, args...)
}

func (t tools) glob(ctx context.Context, in globRequest) (matches, error) {
	// Bash expands no braces in a variable, so they become its other form of alternatives.
	pattern := braces.ReplaceAllStringFunc(in.Pattern, strings.NewReplacer("{", "@(", ",", "|", "}", ")").Replace)
	return t.search(ctx, in.Workspace, globScript, pattern)
}

// search runs a script as a process, so that it waits for no job.
func (t tools) search(ctx context.Context, workspace, script string, args ...string) (matches, error) {
	if _, err := t.client.Workspace(workspace).Jobs(ctx); err != nil { // The process would open it.
		return matches{}, err
	}
	r, err := workspacefs.RunJob(ctx, t.client, job.Job{
		Cmd: script, Args: append([]string{fmt.Sprint(t.budget + 1)}, args...), Workspace: workspace, Process: true, CloseStdin: true,
		Limits: job.Limits{Wall: job.Duration(waitTimeout)}, Labels: labels(),
	})
	if err != nil {
		return matches{}, err
	} else if r.Stdout == "" && r.Stderr != "" {
		return matches{}, errors.New(shorten(r.Stderr, maxLineLength))
	}
	return fitToBudget(t.budget, func(budget int) matches {
		lines := strings.Split(r.Stdout[:min(len(r.Stdout), budget)], "\n")
		return matches{lines[:len(lines)-1], len(r.Stdout) > budget, shorten(r.Stderr, maxLineLength)}
	}), nil
}
