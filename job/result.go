package job

import (
	"time"
)

// Status is a job's state. Every accepted job reaches exactly one final status.
type Status string

// The statuses. All but Queued and Running are final.
const (
	Queued        Status = "queued"
	Running       Status = "running"
	Succeeded     Status = "succeeded"
	Failed        Status = "failed" // a non-zero exit, or a signal
	TimedOut      Status = "timed_out"
	OutOfMemory   Status = "out_of_memory"
	OutputLimit   Status = "output_limit"
	CompileFailed Status = "compile_failed"
	SetupFailed   Status = "setup_failed"
	Cancelled     Status = "cancelled"
	Rejected      Status = "rejected" // by policy, before it ran
	Error         Status = "error"    // Sandtrail's fault, not the program's
)

// Ended reports whether the status is final.
func (s Status) Ended() bool { return s != "" && s != Queued && s != Running }

// Outcome is how a job ended.
type Outcome struct {
	Status Status `json:"status"`
	// ExitCode is set if the program exited, and Signal if it was killed.
	ExitCode *int   `json:"exit_code,omitempty"`
	Signal   string `json:"signal,omitempty"`
	// Message explains any final status other than Succeeded.
	Message string `json:"message,omitempty"`
	// Limit is the limit that ended the job, if one did.
	Limit Limit `json:"limit,omitempty"`
	// Usage is set if the program ran.
	Usage *Usage `json:"usage,omitempty"`
	// SkippedFiles lists what the job's outputs asked for and did not get.
	SkippedFiles []SkippedFile `json:"skipped_files,omitempty"`
	// Notices are sentences about things that did not stop the job, such as a workspace that came back from a snapshot.
	Notices []string `json:"notices,omitempty"`
	// Repos has the job's repositories that were checked out. Environment is set if the first gave the job its image.
	Repos       []Checkout         `json:"repos,omitempty"`
	Environment *EnvironmentResult `json:"environment,omitempty"`
	// Checks has a result for each of the job's checks, if its program ran.
	Checks []CheckResult `json:"checks,omitempty"`
	// Cell is set for a cell that has started.
	Cell *CellResult `json:"cell,omitempty"`
	// Grade is set for a graded job.
	Grade
}

// SkippedFile is a path or a glob, and why it was left out.
type SkippedFile struct {
	Path   string `json:"path"`
	Reason string `json:"reason"`
}

// Usage is what the run phase took.
type Usage struct {
	WallMS int64 `json:"wall_ms"`
	CPUMS  int64 `json:"cpu_ms"`
	// MemoryBytes is the peak resident size of the job's largest process.
	MemoryBytes int64 `json:"memory_bytes"`
}

// Result is a job's current state. Once the job has ended, it also holds the output of its last attempt.
type Result struct {
	ID      ID                `json:"id"`
	Key     string            `json:"key,omitempty"`
	Batch   ID                `json:"batch,omitzero"`
	Attempt int               `json:"attempt"`
	Host    string            `json:"host,omitempty"`
	Labels  map[string]string `json:"labels,omitempty"`

	// Workspace is the name of the job's, if it has one.
	Workspace string `json:"workspace,omitempty"`
	Outcome

	// Stdout and Stderr are valid UTF-8. Of a stream over 1 MiB they hold the head and the tail,
	// and Truncated is true.
	Stdout string `json:"stdout"`
	Stderr string `json:"stderr"`
	// StdoutBase64 and StderrBase64 hold the exact bytes, only when those are not UTF-8.
	StdoutBase64 []byte `json:"stdout_base64,omitempty"`
	StderrBase64 []byte `json:"stderr_base64,omitempty"`
	Truncated    bool   `json:"truncated"`

	SetupOutput   string `json:"setup_output,omitempty"`
	CompileOutput string `json:"compile_output,omitempty"`

	// Files and FilesBase64 hold what the job's outputs matched, by path under /sandbox. A file is in
	// the second only if it is not UTF-8.
	Files       map[string]string `json:"files,omitempty"`
	FilesBase64 map[string][]byte `json:"files_base64,omitempty"`
	// FileBlobs has the other files, for which the MaxInput bytes of those two had no room.
	FileBlobs map[string]Blob `json:"file_blobs,omitempty"`

	CodeSHA256  string `json:"code_sha256,omitempty"`
	SpecSHA256  string `json:"spec_sha256,omitempty"`
	ImageDigest string `json:"image_digest,omitempty"`

	SecurityEvents []SecurityEvent `json:"security_events"`

	SubmittedAt time.Time `json:"submitted_at"`
	StartedAt   time.Time `json:"started_at,omitzero"`
	FinishedAt  time.Time `json:"finished_at,omitzero"`
	// ErasedAt is set once all that the caller and the program supplied has been erased.
	ErasedAt time.Time `json:"erased_at,omitzero"`
}

// SecurityEventType says what a SecurityEvent reports.
type SecurityEventType string

// The types of security event. Later releases may add more.
const (
	LimitExceeded    SecurityEventType = "limit_exceeded"
	CodeHashMismatch SecurityEventType = "code_hash_mismatch"
	PolicyRejected   SecurityEventType = "policy_rejected"
	SyscallDenied    SecurityEventType = "syscall_denied"
	NetworkDenied    SecurityEventType = "network_denied"
	SecretMasked     SecurityEventType = "secret_masked"
)

// SecurityEvent is something a job tried or met that an auditor would want to know.
type SecurityEvent struct {
	Type SecurityEventType `json:"type"`
	Time time.Time         `json:"time,omitzero"`

	Limit   Limit  `json:"limit,omitempty"`
	Reason  string `json:"reason,omitempty"`
	Syscall string `json:"syscall,omitempty"`
	// Destination is a host's name. Port is missing if the name itself was refused.
	Destination string `json:"destination,omitempty"`
	Port        int    `json:"port,omitempty"`
	// Secret is a secret's name.
	Secret string `json:"secret,omitempty"`
	// Count is the number of identical events that were merged into this one.
	Count int64 `json:"count,omitempty"`
}
