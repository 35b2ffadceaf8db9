package job

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// MaxInput bounds the code, input and files that a Job holds in memory, and the files that a Result does. Blobs do
// not count.
const MaxInput = 64 * MiB

const (
	maxArgument  = 128*KiB - 1 // the kernel's bound on one argument or variable
	maxArguments = MiB
	maxName      = 255
	maxLabels    = 64
	maxLabel     = KiB
	maxAttempts  = 100
	maxSecrets   = 64
	maxPackages  = 100
	// argumentOverhead is what the kernel adds to each argument or variable: a pointer and a NUL.
	argumentOverhead = 9
)

var (
	runtimeName   = regexp.MustCompile(`^[a-z0-9][a-z0-9_.+-]{0,62}$`)
	imageName     = regexp.MustCompile(`^[a-zA-Z0-9][a-zA-Z0-9_.:/@-]{0,254}$`)
	workspaceName = regexp.MustCompile(`^[a-zA-Z0-9][a-zA-Z0-9_.-]{0,127}$`)
	// A package is a name with perhaps a version. It cannot be a flag, a URL or a path.
	packageName = regexp.MustCompile(`^(@[a-zA-Z0-9][\w.-]*/)?[a-zA-Z0-9][\w.+@=<>!~^*,\[\]-]{0,200}$`)
	hexSHA256   = regexp.MustCompile(`^[0-9a-fA-F]{64}$`)
)

// FieldError says which field of a job is wrong, and why.
type FieldError struct {
	// Field is a path of JSON names, such as "limits.wall". It is empty if the whole job is at fault.
	Field  string
	Reason string
}

func (e *FieldError) Error() string {
	if e.Field == "" {
		return e.Reason
	}
	return e.Field + ": " + e.Reason
}

func invalid(field, format string, args ...any) error {
	return &FieldError{Field: field, Reason: fmt.Sprintf(format, args...)}
}

// Validate returns a *FieldError for the first thing wrong with the job. An operator's policy may
// still reject a valid job.
func (j Job) Validate() error {
	return cmp.Or(
		j.validateSource(),
		j.validateArguments(),
		j.validateBlobs(),
		j.validateFiles(),
		j.validatePreparation(),
		j.validateWorkspace(),
		j.validateCell(),
		j.validateNetwork(),
		j.validateRepos(),
		j.validateChecks(),
		j.validateGrading(),
		j.Limits.validate(),
		oneOf("isolation", j.Isolation, Pooled, Fresh, VM),
		oneOf("priority", j.Priority, High, Normal, Low),
		validateText("key", j.Key, maxName),
		within("attempts", j.Attempts, 1, maxAttempts),
		j.validateLabels(),
	)
}

func (j Job) validateSource() error {
	size := Size(len(j.Code) + len(j.Cmd) + len(j.Stdin) + len(j.Setup))
	for _, content := range j.Files {
		size += Size(len(content))
	}
	switch {
	case j.Code != "" && j.Cmd != "":
		return invalid("cmd", "give code or cmd, not both")
	case j.CodeURL != "" && j.Code+j.Cmd != "":
		return invalid("code_url", "give only one of code, cmd and code_url")
	case j.Runtime == "" && j.Cmd == "":
		return invalid("runtime", "is required with code, such as python, node or bash")
	case j.Runtime != "" && !runtimeName.MatchString(j.Runtime):
		return invalid("runtime", "%.70q is not a runtime's name, such as python, node or bash", j.Runtime)
	case size > MaxInput:
		return invalid("", "code, input and files together are %d bytes; the limit is %v, so give large files as blobs", size, MaxInput)
	case j.CodeSHA256 != "" && !hexSHA256.MatchString(j.CodeSHA256):
		return invalid("code_sha256", "must be 64 hex digits")
	case j.Login && j.Cmd == "":
		return invalid("login", "goes with cmd, not code")
	case j.FileName != "" && j.Cmd != "":
		return invalid("file_name", "goes with code, not cmd")
	case len(j.CompileArgs) > 0 && j.Cmd != "":
		return invalid("compile_args", "goes with code, not cmd")
	case strings.Contains(j.FileName, "/") || j.FileName == "." || j.FileName == "..":
		return invalid("file_name", "%.70q must be a plain name, with no folder", j.FileName)
	}
	return cmp.Or(validateText("cmd", j.Cmd, MaxInput), validateText("file_name", j.FileName, maxName))
}

// validateArgs checks arguments that come after others, which take up used bytes with the variables.
func validateArgs(field string, args []string, used Size) error {
	for i, arg := range args {
		if validateText("", arg, maxArgument) != nil {
			return validateText(fmt.Sprintf("%s[%d]", field, i), arg, maxArgument)
		}
	}
	if used+(Job{Args: args}).argumentsSize() > maxArguments {
		return invalid(field, "args and env together pass the limit of %v; use stdin", maxArguments)
	}
	return nil
}

// argumentsSize is the room that a job's arguments and variables take in a new process.
func (j Job) argumentsSize() (size Size) {
	for _, arg := range j.Args {
		size += Size(len(arg) + argumentOverhead)
	}
	for _, variables := range []map[string]string{j.Env, j.Secrets} {
		for name, value := range variables {
			size += Size(len(name) + len("=") + len(value) + argumentOverhead)
		}
	}
	return size
}

func (j Job) validateArguments() error {
	for field, variables := range map[string]map[string]string{"env": j.Env, "secrets": j.Secrets} {
		for _, name := range slices.Sorted(maps.Keys(variables)) {
			// What follows an = may be a secret, so it is not quoted.
			if start, _, assigns := strings.Cut(name, "="); name == "" || assigns {
				return invalid(field, "a name must not be empty or hold =, as the one that starts with %.70q does", start)
			}
			if err := validateText(fieldPath(field, name), name+"="+variables[name], maxArgument); err != nil {
				return err
			}
		}
	}
	for name := range j.Secrets {
		if _, both := j.Env[name]; both {
			return invalid(fieldPath("secrets", name), "is in env too")
		}
	}
	if len(j.Secrets) > maxSecrets {
		return invalid("secrets", "there are %d; the limit is %d", len(j.Secrets), maxSecrets)
	}
	variables := Job{Env: j.Env, Secrets: j.Secrets}.argumentsSize()
	return cmp.Or(validateArgs("args", j.Args, variables), validateArgs("compile_args", j.CompileArgs, variables))
}

func (j Job) validatePreparation() error {
	for i, name := range j.Packages {
		if !packageName.MatchString(name) {
			return invalid(fmt.Sprintf("packages[%d]", i), "%.70q is not a package's name, with perhaps a version", name)
		}
	}
	switch {
	case len(j.Packages) > maxPackages:
		return invalid("packages", "there are %d; the limit is %d", len(j.Packages), maxPackages)
	case j.Image != "" && !imageName.MatchString(j.Image):
		return invalid("image", "%.70q is not an image's name", j.Image)
	case j.Workspace != "" && !workspaceName.MatchString(j.Workspace):
		return invalid("workspace", "%.70q must be at most 128 letters, digits, dots, dashes and underscores", j.Workspace)
	case j.Workspace != "" && j.Isolation == Fresh:
		return invalid("isolation", "a job in a workspace cannot have a fresh box")
	case j.Isolation == VM && (j.Network.Mode == NetworkHost || len(j.Mounts) > 0):
		return invalid("isolation", "a microVM can have neither the host's network nor mounts")
	}
	return validateText("setup", j.Setup, MaxInput)
}

func (j Job) validateLabels() error {
	if len(j.Labels) > maxLabels {
		return invalid("labels", "there are %d; the limit is %d", len(j.Labels), maxLabels)
	}
	for _, name := range slices.Sorted(maps.Keys(j.Labels)) {
		if name == "" {
			return invalid("labels", "a label needs a name")
		}
		field := fieldPath("labels", name)
		if err := cmp.Or(validateText(field, name, maxName), validateText(field, j.Labels[name], maxLabel)); err != nil {
			return err
		}
	}
	return nil
}

// validateText accepts what both Postgres and execve can carry.
func validateText(field, text string, maximum Size) error {
	switch {
	case Size(len(text)) > maximum:
		return invalid(field, "is %d bytes long; the limit is %d", len(text), int64(maximum))
	case !utf8.ValidString(text):
		return invalid(field, "is not UTF-8")
	case strings.ContainsRune(text, 0):
		return invalid(field, "must not hold a NUL character")
	}
	return nil
}

func oneOf[T ~string](field string, value T, allowed ...T) error {
	if value == "" || slices.Contains(allowed, value) {
		return nil
	}
	return invalid(field, "%.40q is not one of %q", value, allowed)
}

// fieldPath joins a parent's path and a field's name. The name comes from the caller, so it is shortened and escaped.
func fieldPath(parent, name string) string {
	quoted := fmt.Sprintf("%.200q", name)
	return strings.TrimPrefix(parent+"."+quoted[1:len(quoted)-1], ".")
}

// ValidateName checks the name of a tenant or an actor. field is what an error calls it.
func ValidateName(field, name string) error {
	if name == "" || name == "*" || strings.ContainsFunc(name, unicode.IsControl) {
		return invalid(field, "%.70q is not a usable name", name)
	}
	return validateText(field, name, maxName)
}
