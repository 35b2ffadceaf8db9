package job

import (
	"cmp"
	"fmt"
	"path"
)

const maxChecks = 32

// TranscriptFile is the name under which a result has an agent's transcript.
const TranscriptFile = reserved + "/transcript.jsonl"

// Check is a command that runs on what the job's program left, with the job's limits, variables and network. It gets
// none of its secrets.
type Check struct {
	// Name defaults to Cmd.
	Name string `json:"name,omitempty"`
	Cmd  string `json:"cmd"`
}

// CheckResult is how a Check ended. Its fields are as those of an Outcome.
type CheckResult struct {
	Name     string `json:"name"`
	Status   Status `json:"status"`
	ExitCode *int   `json:"exit_code,omitempty"`
	Message  string `json:"message,omitempty"`
	Usage    *Usage `json:"usage,omitempty"`
	// Output is the end of both of its streams, and Truncated says that there was more.
	Output    string `json:"output"`
	Truncated bool   `json:"truncated,omitempty"`
}

func (j Job) validateChecks() error {
	for i, c := range j.Checks {
		field := fmt.Sprintf("checks[%d]", i)
		if c.Cmd == "" {
			return invalid(field+".cmd", "is required")
		} else if err := cmp.Or(validateText(field+".cmd", c.Cmd, 16*KiB), validateText(field+".name", c.Name, maxName)); err != nil {
			return err
		}
	}
	_, badSkills := CleanPath(j.Skills)
	switch {
	case len(j.Checks) > maxChecks:
		return invalid("checks", "there are %d; the limit is %d", len(j.Checks), maxChecks)
	case len(j.Checks) > 0 && (j.Graded() || j.SameTests || j.Process || j.Cell != nil):
		return invalid("checks", "do not go with a graded job, a process or a cell")
	case j.Skills != "" && j.Cmd != "":
		return invalid("skills", "goes with an agent's prompt, not cmd")
	case j.Skills != "" && badSkills != nil && !path.IsAbs(j.Skills):
		return invalid("skills", "%v", badSkills)
	}
	return validateText("skills", j.Skills, maxPath)
}
