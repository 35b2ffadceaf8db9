package job

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"
)

// MaxInputData bounds the Data of one Input.
const MaxInputData = MiB

const (
	maxTerminalSide = 10000
	maxMounts       = 16
)

var userName = regexp.MustCompile(`^[a-z_][a-z0-9_-]{0,31}$`)

// signalNames lists the signals that a process can be sent.
var signalNames = strings.Fields("SIGHUP SIGINT SIGQUIT SIGABRT SIGKILL SIGUSR1 SIGUSR2 SIGPIPE SIGALRM SIGTERM SIGCONT SIGSTOP SIGTSTP SIGWINCH")

// Terminal is the size of a terminal, in characters.
type Terminal struct {
	Rows    int `json:"rows"`
	Columns int `json:"columns"`
}

func (t Terminal) validate(field string) error {
	if t != (Terminal{}) && (min(t.Rows, t.Columns) < 1 || max(t.Rows, t.Columns) > maxTerminalSide) {
		return invalid(field, "needs rows and columns, each from 1 to %d", maxTerminalSide)
	}
	return nil
}

// Input is something sent to a running process. Its fields take effect in the order in which they are declared.
type Input struct {
	Resize Terminal `json:"resize,omitzero"`
	Data   []byte   `json:"data_base64,omitempty"`
	// Close ends the process's standard input. To a terminal it sends Ctrl-D.
	Close bool `json:"close,omitempty"`
	// Signal, such as SIGINT, goes to the process and to those that are in its process group.
	Signal string `json:"signal,omitempty"`
}

// Validate returns a *FieldError for the first thing wrong with the input.
func (i Input) Validate() error {
	if Size(len(i.Data)) > MaxInputData {
		return invalid("data_base64", "has %d bytes; send at most %v at a time", len(i.Data), MaxInputData)
	}
	return cmp.Or(i.Resize.validate("resize"), oneOf("signal", i.Signal, signalNames...))
}

func (j Job) validateWorkspace() error {
	for i, name := range j.Mounts {
		if !credentialName.MatchString(name) {
			return invalid(fmt.Sprintf("mounts[%d]", i), "%.70q is not a mount's name: lower-case letters, digits, dashes and underscores", name)
		}
	}
	switch {
	case len(j.Mounts) > maxMounts:
		return invalid("mounts", "there are %d; the limit is %d", len(j.Mounts), maxMounts)
	case j.Process && j.Workspace == "":
		return invalid("process", "needs a workspace")
	case j.Process && (j.StdinBlob != nil || Size(len(j.Stdin)) > 16*KiB):
		return invalid("stdin", "a process starts with at most 16KiB; send it more once it has started")
	case j.Process && j.Attempts > 1:
		return invalid("attempts", "a process is never started again")
	case j.Terminal != Terminal{} && !j.Process:
		return invalid("terminal", "goes with process")
	case j.CloseStdin && (!j.Process || j.Terminal != Terminal{}):
		return invalid("close_stdin", "goes with a process that has no terminal")
	case j.User != "" && j.Workspace == "":
		return invalid("user", "needs a workspace")
	case j.User != "" && (!userName.MatchString(j.User) || j.User == "root"):
		return invalid("user", "%.70q must be at most 32 lower-case letters, digits, dashes and underscores, and not root", j.User)
	case !j.FromSnapshot.IsZero() && j.Workspace == "":
		return invalid("from_snapshot", "needs a workspace")
	}
	return j.Terminal.validate("terminal")
}
