package judge0

import (
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"golang.org/x/sys/unix"

	"github.com/sandtrail/sandtrail/job"
)

// errNotText says that a field can be shown only as base64.
var errNotText = errors.New("some attributes for this submission cannot be converted to UTF-8, use base64_encoded=true query parameter")

// Submission holds everything needed to show one submission to a client.
type Submission struct {
	Request Request
	Result  job.Result
	// Stdout and Stderr hold the complete output, byte for byte.
	Stdout, Stderr string
	// Job is needed only for the fields that NeedsJob names.
	Job job.Job
	// filesystem is the zip that LoadFilesystem made.
	filesystem []byte
}

// View is the fields of a submission that a client asked for.
type View map[string]any

// content is a field that is null if empty, and base64 on request.
type content string

// DefaultFields is what a client gets if it does not ask for particular fields.
var DefaultFields = []string{"token", "time", "memory", "stdout", "stderr", "compile_output", "message", "status"}

// ParseFields parses the query parameter "fields".
func ParseFields(list string) ([]string, error) {
	all := Submission{}.allFields()
	names := strings.FieldsFunc(list, func(r rune) bool { return r == ',' || r == ' ' })
	unknown := slices.DeleteFunc(slices.Clone(names), func(name string) bool { _, known := all[name]; return known })
	switch {
	case slices.Contains(names, "*"):
		return slices.Collect(maps.Keys(all)), nil
	case len(unknown) > 0:
		return nil, fmt.Errorf("invalid fields: [%.200s]", strings.Join(unknown, ", "))
	case len(names) == 0:
		return DefaultFields, nil
	}
	return names, nil
}

// NeedsJob reports whether any of the fields comes from Submission.Job.
func NeedsJob(fields []string) bool {
	return slices.Contains(fields, "source_code") || slices.Contains(fields, "stdin")
}

// View returns the given fields, which must come from ParseFields. With encoded, texts are base64.
func (s Submission) View(fields []string, encoded bool) (View, error) {
	all, view := s.allFields(), View{}
	for _, name := range fields {
		switch text, isContent := all[name].(content); {
		case !isContent:
			view[name] = all[name]
		case text == "":
			view[name] = nil
		case encoded:
			view[name] = base64.StdEncoding.EncodeToString([]byte(text))
		case !utf8.ValidString(string(text)):
			return nil, errNotText
		default:
			view[name] = text
		}
	}
	return view, nil
}

func orNull[T comparable](value T) *T {
	var zero T
	if value == zero {
		return nil
	}
	return &value
}

// sourceCode returns the field source_code as it was sent.
func (s Submission) sourceCode() string {
	if s.Request.Language == multiFileID {
		return ""
	}
	// Version 1 merged the streams with a shell command, and kept the source among the files.
	if s.Request.Version == 1 && s.Request.Redirect {
		for name, text := range s.Job.Files {
			if strings.Contains(s.Job.Cmd, "/sandbox/"+name+" ") {
				return text
			}
		}
	}
	return s.Job.Code
}

// allFields must have no field that the official client lacks, because it asks for all and fails on an unknown one.
func (s Submission) allFields() View {
	q, r, status := s.Request, s.Result, s.status()
	seconds := func(value float64) string { return strconv.FormatFloat(value, 'f', 3, 64) }
	instant := func(at time.Time) *string {
		if at.IsZero() {
			return nil
		}
		return new(at.Format("2006-01-02T15:04:05.000Z"))
	}
	view := View{
		"token": r.ID, "status": Statuses[status-1], "status_id": status, "message": content(r.Message),
		"stdout": content(s.Stdout), "stderr": content(s.Stderr), "compile_output": content(r.CompileOutput),
		"time": nil, "wall_time": nil, "memory": nil, "exit_code": r.ExitCode, "exit_signal": orNull(int(unix.SignalNum(r.Signal))),
		"created_at": instant(r.SubmittedAt), "finished_at": instant(r.FinishedAt),
		FilesystemField: orNull(base64.StdEncoding.EncodeToString(s.filesystem)),

		"language": q.language(), "language_id": q.Language, "source_code": content(s.sourceCode()), "stdin": content(s.Job.Stdin),
		"expected_output": content(q.Expected), "additional_files": orNull(base64.StdEncoding.EncodeToString(q.Zip)),
		"compiler_options": orNull(q.CompilerOptions), "command_line_arguments": orNull(q.Arguments), "callback_url": orNull(q.Callback),
		"cpu_time_limit": seconds(q.CPUTimeLimit), "cpu_extra_time": seconds(q.CPUExtraTime), "wall_time_limit": seconds(q.WallTimeLimit),
		"memory_limit": q.MemoryLimit, "stack_limit": q.StackLimit, "max_processes_and_or_threads": q.Processes,
		"max_file_size": q.MaxFileSize, "number_of_runs": q.NumberOfRuns, "redirect_stderr_to_stdout": q.Redirect, "enable_network": false,
		"enable_per_process_and_thread_time_limit": false, "enable_per_process_and_thread_memory_limit": false,
	}
	if u := r.Usage; u != nil {
		view["time"], view["wall_time"], view["memory"] = seconds(float64(u.CPUMS)/1000), seconds(float64(u.WallMS)/1000), u.MemoryBytes/1024
	}
	return view
}
