package judge0

import (
	"cmp"
	"errors"
	"strconv"
	"strings"

	"github.com/sandtrail/sandtrail/job"
)

const (
	// MaxBatch is the most submissions in one request.
	MaxBatch       = 1000
	requestVersion = 2
)

// Request holds the fields of a submission that are stored beside its job, out of the program's sight.
type Request struct {
	Version  int `json:"v"`
	Language int `json:"language_id"`
	// LanguageName is kept because the operator may map the id anew. Version 1 lacks it.
	LanguageName string `json:"language_name"`
	Options
	Expected        []byte `json:"expected_output"`
	Zip             []byte `json:"additional_files"`
	CompilerOptions string `json:"compiler_options"`
	Arguments       string `json:"command_line_arguments"`
	Callback        string `json:"callback_url"`
}

func (q Request) language() Language {
	return Language{ID: q.Language, Name: cmp.Or(q.LanguageName, builtinName(q.Language))}
}

// Translator converts submissions to jobs.
type Translator struct {
	Languages Languages
	Defaults  Options
}

// Translate returns a submission's job, or what is wrong with its fields. encoded says that its texts are base64.
func (t Translator) Translate(fields Fields, encoded bool) (job.Job, Request, FieldErrors) {
	r := fieldReader{fields, FieldErrors{}}
	language := r.language(t.Languages)
	q := Request{
		Version: requestVersion, Language: language.ID, LanguageName: language.Name, Options: r.options(t.Defaults),
		Expected: r.content("expected_output", encoded), Zip: r.content("additional_files", true),
		CompilerOptions: fields["compiler_options"], Arguments: fields["command_line_arguments"], Callback: strings.TrimSpace(fields["callback_url"]),
	}
	j := job.Job{
		Runtime: language.runtime, Code: string(r.content("source_code", encoded)), Stdin: string(r.content("stdin", encoded)),
		CompileArgs: r.words("compiler_options"), Args: r.words("command_line_arguments"),
		MergeStderr: q.Redirect, Limits: q.limits(), Priority: job.Normal,
		// A client asks for post_execution_filesystem only after the run, so every job keeps its files.
		Outputs: []string{"."},
	}
	if len(j.CompileArgs) > 0 && language.ID != 0 && !language.TakesCompilerOptions() {
		r.addError("compiler_options", "is only allowed for compiled languages, and %s is not compiled here", language.Name)
	}
	files, err := unzip(q.Zip)
	if err != nil {
		r.addError("additional_files", "%v", err)
	}
	if language.ID == multiFileID {
		r.multiFileProgram(&j, files)
	} else {
		r.singleFileProgram(&j, files)
	}
	if len(r.errs) > 0 {
		return j, q, r.errs
	}
	checked := j
	checked.Webhook = q.Callback
	if bad, ok := errors.AsType[*job.FieldError](checked.Validate()); ok {
		return j, q, FieldErrors{submissionField(bad.Field): {bad.Reason}}
	}
	return j, q, nil
}

// language returns the zero Language if the submission names none that is offered.
func (r fieldReader) language(offered Languages) Language {
	text := strings.TrimSpace(r.fields["language_id"])
	id, _ := strconv.Atoi(text) // No language has the id 0.
	language, found := offered.Find(id)
	if text == "" {
		r.addError("language_id", "can't be blank")
	} else if !found {
		r.addError("language_id", "language with id %.20s doesn't exist", text)
	}
	return language
}

func (r fieldReader) singleFileProgram(j *job.Job, files archive) {
	if strings.TrimSpace(j.Code) == "" && r.errs["source_code"] == nil {
		r.addError("source_code", "can't be blank")
	}
	files.addTo(j)
}

// submissionFields maps a job's fields to those of the submission that they come from.
var submissionFields = map[string]string{
	"limits.cpu": "cpu_time_limit", "limits.wall": "wall_time_limit", "limits.memory": "memory_limit",
	"limits.processes": "max_processes_and_or_threads", "limits.output": "max_file_size",
	"args": "command_line_arguments", "compile_args": "compiler_options", "files": "additional_files", "webhook": "callback_url",
}

func submissionField(jobField string) string {
	name, _, _ := strings.Cut(jobField, "[")
	return cmp.Or(submissionFields[name], "source_code")
}
