// Package judge0 translates between Judge0's submission API and Sandtrail's jobs and results.
package judge0

import "slices"

// MaxBatch is the most submissions in one request.
const MaxBatch = 1000

// Language maps one of Judge0's language ids to a runtime. The version is whatever the runtime's image has, even if the
// id names another in Judge0.
type Language struct {
	ID      int    `json:"id"`
	Name    string `json:"name"`
	runtime string
}

// Languages lists the supported languages in order of id.
var Languages = []Language{
	{46, "Bash", "bash"},
	{48, "C (GCC)", "c"}, {49, "C (GCC)", "c"}, {50, "C (GCC)", "c"},
	{52, "C++ (GCC)", "cpp"}, {53, "C++ (GCC)", "cpp"}, {54, "C++ (GCC)", "cpp"},
	{62, "Java (OpenJDK)", "java"},
	{63, "JavaScript (Node.js)", "node"},
	{71, "Python (3)", "python"},
	{74, "TypeScript (Bun)", "bun"},
	{92, "Python (3)", "python"},
	{93, "JavaScript (Node.js)", "node"},
	{100, "Python (3)", "python"},
	{109, "Python (3)", "python"},
}

// FindLanguage returns the language with an id, and whether it is supported.
func FindLanguage(id int) (Language, bool) {
	at := slices.IndexFunc(Languages, func(l Language) bool { return l.ID == id })
	return Languages[max(at, 0)], at >= 0
}

// Runtime names the runtime that runs the language.
func (l Language) Runtime() string { return l.runtime }

// Status is a submission's status as Judge0 reports it.
type Status struct {
	ID          int    `json:"id"`
	Description string `json:"description"`
}

// The ids of the statuses.
const (
	inQueue = iota + 1
	processing
	accepted
	wrongAnswer
	timeLimit
	compilationError
	segmentationFault
	fileTooLarge
	arithmeticFault
	aborted
	nonZeroExit
	otherFault
	internalError
)

// Statuses is in order of id, from 1.
var Statuses = func() (all []Status) {
	for i, description := range []string{
		"In Queue", "Processing", "Accepted", "Wrong Answer", "Time Limit Exceeded", "Compilation Error",
		"Runtime Error (SIGSEGV)", "Runtime Error (SIGXFSZ)", "Runtime Error (SIGFPE)", "Runtime Error (SIGABRT)",
		"Runtime Error (NZEC)", "Runtime Error (Other)", "Internal Error", "Exec Format Error",
	} {
		all = append(all, Status{i + 1, description})
	}
	return all
}()

// Options is the fields of a submission that have defaults. Times are in seconds, and sizes in KB.
type Options struct {
	CPUTimeLimit     float64 `json:"cpu_time_limit"`
	CPUExtraTime     float64 `json:"cpu_extra_time"`
	WallTimeLimit    float64 `json:"wall_time_limit"`
	MemoryLimit      int64   `json:"memory_limit"`
	StackLimit       int64   `json:"stack_limit"`
	Processes        int64   `json:"max_processes_and_or_threads"`
	MaxFileSize      int64   `json:"max_file_size"`
	NumberOfRuns     int64   `json:"number_of_runs"`
	Redirect         bool    `json:"redirect_stderr_to_stdout"`
	TimePerProcess   bool    `json:"enable_per_process_and_thread_time_limit"`
	MemoryPerProcess bool    `json:"enable_per_process_and_thread_memory_limit"`
	Network          bool    `json:"enable_network"`
}

// Defaults are Judge0's own.
var Defaults = Options{
	CPUTimeLimit: 5, CPUExtraTime: 1, WallTimeLimit: 10, MemoryLimit: 128000, StackLimit: 64000, Processes: 60, MaxFileSize: 1024, NumberOfRuns: 1,
}
