package judge0

import (
	"fmt"
	"strings"

	"github.com/sandtrail/sandtrail/job"
)

// multiFileID is the language whose whole program is in additional_files, with a script that runs it and perhaps one
// that compiles it. Its runtime takes the first as the job's code, and the second as the file named compile.
const multiFileID = 89

func (r fieldReader) multiFileProgram(j *job.Job, files archive) {
	if strings.TrimSpace(j.Code) != "" {
		r.addError("source_code", "must be blank for a multi-file program, whose sources go in additional_files")
	}
	if r.errs["additional_files"] != nil {
		return
	}
	files = files.unwrapped()
	for _, script := range []string{"run", "compile"} {
		if err := files.normalizeScript(script); err != nil {
			r.addError("additional_files", "%v", err)
		}
	}
	run, found := files["run"]
	if !found && r.errs["additional_files"] == nil {
		r.addError("additional_files", "must be a zip with a script named run or run.sh at its top")
	}
	j.Code = run.content
	delete(files, "run")
	files.addTo(j)
}

// unwrapped returns the content of the archive's only folder, if it has nothing else. That is what zipping a folder gives.
func (a archive) unwrapped() archive {
	inner, only := archive{}, ""
	for name, file := range a {
		folder, rest, nested := strings.Cut(name, "/")
		if !nested || (only != "" && folder != only) {
			return a
		}
		inner[rest], only = file, folder
	}
	return inner
}

// normalizeScript puts the script called name or name.sh, if there is one, under name. It drops the carriage returns and
// byte order mark of a script from Windows, which bash would take for parts of commands.
func (a archive) normalizeScript(name string) error {
	script, found := a[name+".sh"]
	if found {
		for other := range a {
			if strings.HasPrefix(other+"/", name+"/") {
				return fmt.Errorf("has both %s.sh and %.200q; rename the second", name, other)
			}
		}
	} else if script, found = a[name]; !found {
		return nil
	}
	script.content = strings.ReplaceAll(strings.TrimPrefix(script.content, "\uFEFF"), "\r\n", "\n")
	a[name] = script
	return nil
}
