package job

import "time"

// Phase is the part of an attempt that wrote some output.
type Phase string

// The phases, in order.
const (
	PhaseSetup   Phase = "setup"
	PhaseCompile Phase = "compile"
	PhaseRun     Phase = "run"
)

// Stream says where an Event's data was written.
type Stream string

// The streams. An event on Restart has no data: it marks that the job started again, so that the
// output before it belongs to a lost attempt.
const (
	Stdout  Stream = "stdout"
	Stderr  Stream = "stderr"
	Restart Stream = "restart"
	// Stdin has what a process was sent while it ran, and Control its resizes, signals and the end of its input, each as
	// the JSON of an Input on a line.
	Stdin   Stream = "stdin"
	Control Stream = "control"
	// PID has one event, before a process's output: its id in the box, in decimal.
	PID Stream = "pid"
)

// Event is one stored piece of a job's output.
type Event struct {
	// Seq counts from 1 with no gap, and runs on across attempts.
	Seq     int64     `json:"seq"`
	Time    time.Time `json:"time"`
	Attempt int       `json:"attempt"`
	Phase   Phase     `json:"phase"`
	Stream  Stream    `json:"stream"`
	// Data may begin or end inside a character.
	Data []byte `json:"data_base64"`
}
