// Package job defines the types that all of Sandtrail shares: a job, its limits, its output and its result.
package job

// Job asks for one run of a program. Code, Stdin and Files may hold any bytes; in JSON, those that
// are not UTF-8 travel as code_base64, stdin_base64 and files_base64.
type Job struct {
	// Runtime names the interpreter and its image. It defaults to bash when Cmd is set.
	Runtime string `json:"runtime,omitempty"`
	// Code is the program's source. It is what runs, even if empty, unless Cmd or CodeURL is set.
	Code string `json:"-"`
	// CodeURL is where a worker fetches the code, if the operator allows its host.
	CodeURL string `json:"code_url,omitempty"`
	// Cmd is a bash command, run in the runtime's image.
	Cmd string `json:"cmd,omitempty"`
	// Login runs Cmd in a login shell, which reads /etc/profile and the user's own profile first.
	Login bool `json:"login,omitempty"`
	// CodeSHA256, if set, is the hex hash that the code or Cmd must have. A mismatch ends as Rejected.
	CodeSHA256 string `json:"code_sha256,omitempty"`
	// FileName is the name under which Code is saved. It defaults to the runtime's.
	FileName string `json:"file_name,omitempty"`
	// Sources, if set, names the files that are compiled with the code. The code's own FileName may be among them.
	Sources []string `json:"sources,omitempty"`
	// CompileArgs follow the runtime's own arguments to its compiler, and so win over them. No shell reads them.
	CompileArgs []string `json:"compile_args,omitempty"`

	Args  []string          `json:"args,omitempty"`
	Env   map[string]string `json:"env,omitempty"`
	Stdin string            `json:"-"`
	// StdinBlob stands in place of Stdin, for input that is large or that the tenant has already.
	StdinBlob *Blob `json:"stdin_blob,omitempty"`
	// MergeStderr gives the program one pipe for both of its streams, so that all its output is on Stdout, in order.
	MergeStderr bool `json:"merge_stderr,omitempty"`

	// Repos are checked out before the files are put in place. The first governs the environment, and is the default
	// working directory.
	Repos       []Repo      `json:"repos,omitempty"`
	Environment Environment `json:"environment,omitzero"`
	// Diff brings back the changes to each repository, the job's or its workspace's, as a patch.
	Diff bool `json:"diff,omitempty"`
	// Checks run in order once the program has ended, however it ended. They do not change the job's status.
	Checks []Check `json:"checks,omitempty"`
	// Skills is a folder in the box, by default under /sandbox, that holds an agent's skills.
	Skills string `json:"skills,omitempty"`

	// Files maps paths under /sandbox to contents, which are in place before Setup. One that starts
	// with #! or is an ELF program is executable.
	Files map[string]string `json:"-"`
	// FileBlobs are further files, whose contents are large or that the tenant has already.
	FileBlobs map[string]Blob `json:"file_blobs,omitempty"`
	// FileModes gives some of those files other permissions than 644. A script or an ELF program is executable all the same.
	FileModes map[string]FileMode `json:"file_modes,omitempty"`
	// Links maps paths under /sandbox to the targets of symbolic links.
	Links map[string]string `json:"links,omitempty"`
	// Mounts names read-only folders that the operator offers the tenant.
	Mounts []string `json:"mounts,omitempty"`
	// Outputs are globs under /sandbox whose files come back in the result.
	Outputs []string `json:"outputs,omitempty"`
	// Workdir is the working directory, under /sandbox. It is made if missing. A process may also name any folder that
	// exists, by its absolute path.
	Workdir string `json:"workdir,omitempty"`
	// Packages are for the runtime's installer. They come from an image that holds them all, or are installed.
	Packages []string `json:"packages,omitempty"`
	// Setup is a bash script that runs before the code, with the same variables and secrets.
	Setup string `json:"setup,omitempty"`
	// Image replaces the runtime's, if the operator allows it.
	Image string `json:"image,omitempty"`
	// Secrets are environment variables whose values are never stored in clear, and are masked in everything that is
	// stored.
	Secrets map[string]string `json:"secrets,omitempty"`
	// Credentials names the operator's credentials that the job may use. For each, the job gets a variable with a local
	// base URL.
	Credentials []string `json:"credentials,omitempty"`
	Network     Network  `json:"network,omitzero"`
	// Workspace names a box of the tenant's whose files and background processes last between jobs.
	Workspace string `json:"workspace,omitempty"`
	// FromSnapshot has the job open a new workspace with that snapshot's files.
	FromSnapshot ID `json:"from_snapshot,omitzero"`
	// User names the user of the workspace that the job opens. /sandbox is then also at /workspace, and at /home/USER,
	// which is that user's home.
	User string `json:"user,omitempty"`
	// Cell has the code run in an interpreter that stays in the workspace. The result then has a CellResult.
	Cell *Cell `json:"cell,omitempty"`
	// Process has the job start at once, beside all others in its workspace. Its standard input stays open, and it takes
	// an Input while it runs. Its limits on time and output default to the operator's ceilings.
	Process bool `json:"process,omitempty"`
	// CloseStdin ends a process's standard input after Stdin.
	CloseStdin bool `json:"close_stdin,omitempty"`
	// Terminal gives a process a terminal of that size. All of its output is then on Stdout.
	Terminal Terminal `json:"terminal,omitzero"`

	// Tests makes this a graded job: the code is compiled once, and run for each test under the limits. The result then
	// has a Grade.
	Tests   []Test           `json:"tests,omitempty"`
	Groups  map[string]Group `json:"groups,omitempty"`
	Checker Checker          `json:"checker,omitzero"`
	// TestCases fixes the tests of a job that writes its own report. One that the report lacks has failed, and the report's
	// other tests are ignored.
	TestCases []TestCase `json:"test_cases,omitempty"`
	// SameTests reuses the Tests, Groups and Checker of the previous job in the batch, so that test data is sent only
	// once.
	SameTests bool `json:"same_tests,omitempty"`

	Limits    Limits    `json:"limits,omitzero"`
	Isolation Isolation `json:"isolation,omitempty"`
	Priority  Priority  `json:"priority,omitempty"`

	// Key makes submitting idempotent within a tenant.
	Key string `json:"key,omitempty"`
	// Attempts is the most runs to start when workers are lost. 1 never runs twice. It defaults to 3,
	// or to 1 with a network, credentials or a workspace.
	Attempts int `json:"attempts,omitempty"`
	// Labels are searchable in the audit views.
	Labels map[string]string `json:"labels,omitempty"`
	// Webhook is a URL that is notified when the job ends.
	Webhook string `json:"webhook,omitempty"`
}

// Isolation says what a job may share with others: a box with earlier and later jobs of its tenant, and the host's kernel.
type Isolation string

// The kinds of isolation. Pooled is the default.
const (
	Pooled Isolation = "pooled"
	Fresh  Isolation = "fresh"
	// VM is Pooled in a virtual machine, with a kernel of its own. The job waits for a worker with the backend microvm.
	VM Isolation = "vm"
)

// Priority orders waiting jobs. It is also the name of the asynq queue that carries them.
type Priority string

// The priorities. The default is Normal for a single job and Low in a batch.
const (
	High   Priority = "high"
	Normal Priority = "normal"
	Low    Priority = "low"
)

// Source returns what runs: Cmd if it is set, else Code.
func (j Job) Source() string {
	if j.Cmd != "" {
		return j.Cmd
	}
	return j.Code
}
