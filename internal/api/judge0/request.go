package judge0

import (
	"archive/zip"
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/kballard/go-shellquote"

	"github.com/sandtrail/sandtrail/executor"
	"github.com/sandtrail/sandtrail/job"
)

const (
	requestVersion = 1
	// maxArgumentText and maxArchiveEntries are above what a job may hold. They are checked before the text is split or
	// the archive is listed, which takes many times their memory.
	maxArgumentText   = 2 * job.MiB
	maxArchiveEntries = 10 * job.MaxFiles
	zipEntrySignature = "PK\x01\x02"
)

// Fields is a submission as it was sent, without its nulls. Clients send numbers as strings and the
// other way round, so every value is kept as text.
type Fields map[string]string

// UnmarshalJSON implements json.Unmarshaler.
func (f *Fields) UnmarshalJSON(data []byte) error {
	var members map[string]json.RawMessage
	if err := json.Unmarshal(data, &members); err != nil {
		return errors.New("a submission must be a JSON object")
	}
	*f = Fields{}
	for name, value := range members {
		if text := string(value); text != "null" {
			_ = json.Unmarshal(value, &text) // Only a string loses its quotes.
			(*f)[name] = text
		}
	}
	return nil
}

// FieldErrors maps fields to what is wrong with them.
type FieldErrors map[string][]string

// Request holds the fields of a submission that are stored beside its job, out of the program's sight.
type Request struct {
	Version  int `json:"v"`
	Language int `json:"language_id"`
	Options
	Expected  []byte `json:"expected_output"`
	Zip       []byte `json:"additional_files"`
	Arguments string `json:"command_line_arguments"`
	Callback  string `json:"callback_url"`
}

// fieldReader removes each field as it reads it, so that any left over can be rejected as unknown.
type fieldReader struct {
	fields Fields
	errs   FieldErrors
}

func (r fieldReader) addError(name, format string, args ...any) {
	r.errs[name] = append(r.errs[name], fmt.Sprintf(format, args...))
}

func (r fieldReader) text(name string) string {
	defer delete(r.fields, name)
	return r.fields[name]
}

// content returns a text field, decoded from base64 if encoded is true. It returns nil if the field is absent.
func (r fieldReader) content(name string, encoded bool) []byte {
	if _, given := r.fields[name]; !given {
		return nil
	} else if !encoded {
		return []byte(r.text(name))
	}
	var compact strings.Builder
	for word := range strings.FieldsSeq(r.text(name)) {
		compact.WriteString(word)
	}
	content, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(compact.String(), "="))
	if err != nil {
		r.addError(name, "is not base64")
	}
	return content
}

func number[T int64 | float64](r fieldReader, name string, into *T, minimum T) {
	text := strings.TrimSpace(r.text(name))
	switch value, err := strconv.ParseFloat(text, 64); {
	case text == "":
	case err != nil || math.IsNaN(value):
		r.addError(name, "is not a number")
	case value < float64(minimum) || value > math.MaxInt32:
		r.addError(name, "must be from %v to %d", minimum, math.MaxInt32)
	default:
		*into = T(value)
	}
}

func (r fieldReader) flag(name string) bool {
	text := r.text(name)
	set, err := strconv.ParseBool(text)
	if err != nil && text != "" {
		r.addError(name, "is neither true nor false")
	}
	return set
}

func (r fieldReader) options() Options {
	o := Defaults
	number(r, "cpu_time_limit", &o.CPUTimeLimit, 0.001)
	number(r, "cpu_extra_time", &o.CPUExtraTime, 0)
	number(r, "wall_time_limit", &o.WallTimeLimit, 0.001)
	number(r, "memory_limit", &o.MemoryLimit, 4096)
	number(r, "stack_limit", &o.StackLimit, 0)
	number(r, "max_processes_and_or_threads", &o.Processes, 1)
	number(r, "max_file_size", &o.MaxFileSize, 1)
	number(r, "number_of_runs", &o.NumberOfRuns, 1)
	o.Redirect = r.flag("redirect_stderr_to_stdout")
	const together = "limits hold for all of a program's processes together"
	for name, refusal := range map[string]struct {
		asked  bool
		reason string
	}{
		"stack_limit":      {o.StackLimit != Defaults.StackLimit, "the stack has no limit of its own"},
		"number_of_runs":   {o.NumberOfRuns != 1, "a submission runs once"},
		"compiler_options": {strings.TrimSpace(r.text("compiler_options")) != "", "the operator sets each runtime's compiler options"},
		"enable_network":   {r.flag("enable_network"), "a job must list the hosts that it may reach, which POST /v1/jobs can"},
		"enable_per_process_and_thread_time_limit":   {r.flag("enable_per_process_and_thread_time_limit"), together},
		"enable_per_process_and_thread_memory_limit": {r.flag("enable_per_process_and_thread_memory_limit"), together},
	} {
		if refusal.asked {
			r.addError(name, "is not supported: %s", refusal.reason)
		}
	}
	return o
}

// Translate converts a submission to a job, or returns what is wrong with its fields. encoded says that its texts are
// base64.
func Translate(fields Fields, encoded bool, runtimes map[string]executor.Runtime) (job.Job, Request, FieldErrors) {
	r := fieldReader{maps.Clone(fields), FieldErrors{}}
	q := Request{
		Version: requestVersion, Options: r.options(), Expected: r.content("expected_output", encoded), Zip: r.content("additional_files", true),
		Arguments: r.text("command_line_arguments"), Callback: strings.TrimSpace(r.text("callback_url")),
	}
	seconds := func(s float64) job.Duration { return job.Duration(s * float64(time.Second)) }
	j := job.Job{
		Code: string(r.content("source_code", encoded)), Stdin: string(r.content("stdin", encoded)), Priority: job.Normal, Files: r.unzip(q.Zip),
		Limits: job.Limits{
			CPU: seconds(q.CPUTimeLimit), Wall: seconds(q.WallTimeLimit), Memory: job.Size(q.MemoryLimit) * job.KiB,
			Processes: int(q.Processes), Output: job.Size(q.MaxFileSize) * job.KiB,
		},
	}
	if strings.TrimSpace(j.Code) == "" && r.errs["source_code"] == nil {
		r.addError("source_code", "can't be blank")
	}
	id := strings.TrimSpace(r.text("language_id"))
	q.Language, _ = strconv.Atoi(id)
	language, served := FindLanguage(q.Language)
	if j.Runtime = language.runtime; id == "" {
		r.addError("language_id", "can't be blank")
	} else if !served {
		r.addError("language_id", "language with id %.20s doesn't exist", id)
	}
	var err error
	if job.Size(len(q.Arguments)) > maxArgumentText {
		r.addError("command_line_arguments", "is longer than the limit of %v", maxArgumentText)
	} else if j.Args, err = shellquote.Split(q.Arguments); err != nil {
		r.addError("command_line_arguments", "%v", err)
	}
	if q.Redirect {
		r.redirect(&j, runtimes[j.Runtime])
	}
	for name := range r.fields {
		r.addError(name, "is not supported: Judge0 has no such field of a submission")
	}
	if len(r.errs) > 0 {
		return j, q, r.errs
	}
	checked := j
	checked.Webhook = q.Callback
	if bad, ok := errors.AsType[*job.FieldError](checked.Validate()); ok {
		return j, q, FieldErrors{judge0FieldName(bad.Field): {bad.Reason}}
	}
	return j, q, nil
}

func judge0FieldName(field string) string {
	ours := []string{"limits.cpu", "limits.wall", "limits.memory", "limits.processes", "limits.output", "args", "files", "webhook", ""}
	theirs := []string{
		"cpu_time_limit", "wall_time_limit", "memory_limit", "max_processes_and_or_threads", "max_file_size",
		"command_line_arguments", "additional_files", "callback_url", "source_code",
	}
	return theirs[slices.IndexFunc(ours, func(prefix string) bool { return strings.HasPrefix(field, prefix) })]
}

// redirect merges stderr into stdout by starting the program from a shell, because only a shared pipe keeps the exact
// order of the two streams.
func (r fieldReader) redirect(j *job.Job, runtime executor.Runtime) {
	if len(runtime.Compile) > 0 {
		r.addError("redirect_stderr_to_stdout", "is not supported for a compiled language")
		return
	}
	words := make([]string, len(runtime.Run))
	for i, word := range runtime.Run {
		words[i] = strings.ReplaceAll(word, "{file}", "/sandbox/"+redirectedPrefix+runtime.FileName)
	}
	j.Files[redirectedPrefix+runtime.FileName] = j.Code
	j.Code, j.Cmd = "", "exec "+shellquote.Join(words...)+` "$@" 2>&1`
}

// redirectedPrefix begins the source file's name when redirect has turned the job into a shell command.
const redirectedPrefix = "judge0-"

// unzip extracts additional_files. It never reads more than a job may hold, whatever sizes the archive claims.
func (r fieldReader) unzip(content []byte) map[string]string {
	files, bytesLeft := map[string]string{}, int64(job.MaxInput)
	if len(content) == 0 {
		return files
	} else if bytes.Count(content, []byte(zipEntrySignature)) > maxArchiveEntries {
		r.addError("additional_files", "is past the limit of %d files", job.MaxFiles)
		return files
	}
	archive, err := zip.NewReader(bytes.NewReader(content), int64(len(content)))
	if err != nil {
		r.addError("additional_files", "is not a zip archive")
		return files
	}
	for _, entry := range archive.File {
		if entry.Mode().IsDir() {
			continue
		}
		text, err := extract(entry, bytesLeft)
		if bytesLeft -= int64(len(text)); err == nil && len(files) == job.MaxFiles {
			err = fmt.Errorf("is past the limit of %d files", job.MaxFiles)
		}
		if err != nil {
			r.addError("additional_files", "%.200q %v", entry.Name, err)
			break
		}
		files[strings.ReplaceAll(entry.Name, `\`, "/")] = text
	}
	return files
}

func extract(entry *zip.File, bytesLeft int64) (string, error) {
	if !entry.Mode().IsRegular() {
		return "", errors.New("is not a regular file")
	} else if entry.UncompressedSize64 > uint64(bytesLeft) {
		return "", fmt.Errorf("is past the limit of %v", job.MaxInput)
	}
	var text strings.Builder
	file, err := entry.Open()
	if err == nil {
		defer file.Close()
		_, err = io.Copy(&text, file) // It fails past the size that the entry claims.
	}
	if err != nil {
		return "", fmt.Errorf("cannot be read: %w", err)
	}
	return text.String(), nil
}
