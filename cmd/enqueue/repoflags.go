package main

import (
	"errors"
	"fmt"
	"path"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sandtrail/sandtrail/internal/cli"
	"github.com/sandtrail/sandtrail/job"
)

// skillsDir is where --skills puts its folder.
const skillsDir = ".skills"

// repoFlagNames lists those that a workspace takes too.
const repoFlagNames = "repo ref repo-path repo-credential depth environment devcontainer build-allow build-secret"

func addRepoFlags(command *cobra.Command, j *job.Job) {
	flags := command.Flags()
	// A flag that comes before the first --repo is for that one.
	last := func() *job.Repo {
		if len(j.Repos) == 0 {
			j.Repos = []job.Repo{{}}
		}
		return &j.Repos[len(j.Repos)-1]
	}
	once := func(field func(*job.Repo) *string) func(string) error {
		return func(text string) error {
			if *field(last()) != "" {
				return errors.New("it is given twice for one --repo")
			}
			*field(last()) = text
			return nil
		}
	}
	flags.Func("repo", "check out the git repository at this `URL`; can be repeated, and the first gives the environment", func(address string) error {
		if last().URL != "" {
			j.Repos = append(j.Repos, job.Repo{})
		}
		last().URL = address
		return nil
	})
	flags.Func("ref", "`branch`, tag or commit of the --repo before it (default its default branch)", once(func(r *job.Repo) *string { return &r.Ref }))
	flags.Func("repo-path", "`folder` under /sandbox for the --repo before it (default its name)", once(func(r *job.Repo) *string { return &r.Path }))
	flags.Func("repo-credential", "`name` of the operator's credential for the --repo before it", once(func(r *job.Repo) *string { return &r.Credential }))
	flags.Func("depth", "fetch only this `number` of commits of the --repo before it", func(text string) (err error) {
		if last().Depth, err = strconv.Atoi(text); err != nil {
			return errors.New("it must be a number")
		}
		return nil
	})
	flags.Func("environment", "`source` of the environment: devcontainer, toolchains or runtime (default the first that the repository has)", func(text string) error {
		j.Environment.From = job.EnvironmentSource(strings.ToLower(text))
		return nil
	})
	flags.StringVar(&j.Environment.Config, "devcontainer", "", "`path` of the devcontainer.json in the repository")
	flags.StringSliceVar(&j.Environment.Allow, "build-allow", nil, "a `host` that only submodules, the build and lifecycle commands reach; can be repeated")
	flags.StringSliceVar(&j.Environment.Secrets, "build-secret", nil, "`name` of a --secret that the build and lifecycle commands get too; can be repeated")
	flags.Func("check", "a bash `command` to run on what the program left, with a result of its own; can be repeated", func(cmd string) error {
		j.Checks = append(j.Checks, job.Check{Cmd: cmd})
		return nil
	})
	cli.Choices(command, "environment", "devcontainer", "toolchains", "runtime")
}

// attachSkills adds a local folder to a job's files, as its skills.
func attachSkills(j *job.Job, dir string) error {
	set, err := readFiles([]string{dir}, nil)
	if err != nil {
		return err
	} else if len(set.files)+len(set.blobs) == 0 {
		return fmt.Errorf("the folder of skills %s has no files", dir)
	}
	j.Skills = skillsDir
	j.Files, j.FileBlobs, j.FileModes, j.Links = asSkills(j.Files, set.files), asSkills(j.FileBlobs, set.blobs), asSkills(j.FileModes, set.modes), asSkills(j.Links, set.links)
	return nil
}

func asSkills[V string | job.Blob | job.FileMode](files, skills map[string]V) map[string]V {
	if files == nil {
		files = map[string]V{}
	}
	for name, value := range skills {
		files[path.Join(skillsDir, name)] = value
	}
	return files
}
