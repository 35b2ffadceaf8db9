// Package wscall defines the direct calls on a workspace, which pass from a client through a worker to the guest.
//
// A call is one stream. The caller sends a Request, and for an upload the content and its end. The answer is a Reply,
// followed for a download by the content. Content that is cut short ends in a reset.
package wscall

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"time"
)

// Op says what a call does. The audit record uses these names.
type Op string

// The calls that the guest answers.
const (
	Stat Op = "stat"
	// List gives a page of a folder, and Find the regular files of the whole workspace.
	List       Op = "list"
	Find       Op = "find"
	Read       Op = "read"
	Write      Op = "write"
	MakeFolder Op = "mkdir"
	Move       Op = "move"
	Remove     Op = "remove"
	// Pack downloads a tree as a tar archive, and Unpack uploads one.
	Pack   Op = "pack"
	Unpack Op = "unpack"
	// Watch is followed by an Event for each change.
	Watch Op = "watch"
	// OpenWatcher is a Watch whose events the guest keeps, until PollWatcher takes them or CloseWatcher ends it.
	OpenWatcher  Op = "open_watcher"
	PollWatcher  Op = "poll_watcher"
	CloseWatcher Op = "close_watcher"
	// Measure gives the workspace's Usage.
	Measure Op = "measure"
	// Dial is followed by the bytes of a connection, both ways.
	Dial Op = "dial"
)

// The calls that the worker answers.
const (
	Snapshot Op = "snapshot"
	Pause    Op = "pause"
	// Attach is followed by inputs for a process, each of which gets a Reply.
	Attach Op = "attach"
)

// Request is a call's first message. Its JSON goes on the audit record.
type Request struct {
	Op   Op     `json:"op"`
	Path string `json:"path,omitempty"`
	To   string `json:"to,omitempty"`
	// Globs narrow a Pack.
	Globs []string `json:"globs,omitempty"`
	// After is the Next of the page before.
	After string `json:"after,omitempty"`
	Limit int    `json:"limit,omitempty"`
	// A Length of 0 reads to the end.
	Offset int64 `json:"offset,omitempty"`
	Length int64 `json:"length,omitempty"`
	// Mode, unless it is 0, has the permissions for a Write.
	Mode      uint32 `json:"mode,omitempty"`
	Recursive bool   `json:"recursive,omitempty"`
	Port      uint16 `json:"port,omitempty"`
	Process   string `json:"process,omitempty"`
	Watcher   string `json:"watcher,omitempty"`
	// Metadata, unless it is nil, replaces that of the file of a Write.
	Metadata map[string]string `json:"metadata,omitzero"`
	// Describe asks for the Entry of each Event.
	Describe bool `json:"describe,omitempty"`
}

// MetadataPrefix starts the names of the extended attributes that are a file's metadata. It is E2B's.
const MetadataPrefix = "user.e2b."

// Uploads reports whether content follows the request.
func (r Request) Uploads() bool { return r.Op == Write || r.Op == Unpack }

// Reply is the answer to a Request.
type Reply struct {
	Error *Error `json:"error,omitempty"`
	// Entries has the answer of Stat, List or Find. Next is set if there are more.
	Entries []Entry `json:"entries,omitempty"`
	Next    string  `json:"next,omitempty"`
	// Size is that of the whole file, for a Read. Masked says that secrets may have changed the content's length.
	Size   int64 `json:"size,omitempty"`
	Masked bool  `json:"masked,omitempty"`
	// Watcher is the id of one that was opened.
	Watcher string  `json:"watcher,omitempty"`
	Events  []Event `json:"events,omitempty"`
	Usage   *Usage  `json:"usage,omitempty"`
}

// Usage is what a workspace takes just now, as its guest sees it.
type Usage struct {
	Processes int `json:"processes"`
	// CPUs is how many processors they keep busy, and Memory the sum of their resident sizes.
	CPUs     float64 `json:"cpus"`
	Memory   int64   `json:"memory"`
	DiskUsed int64   `json:"disk_used"`
}

// Entry describes a file, a folder or a link. Path and Link may hold any bytes.
type Entry struct {
	Path     []byte            `json:"path"`
	Link     []byte            `json:"link,omitempty"`
	Mode     fs.FileMode       `json:"mode"`
	Size     int64             `json:"size"`
	Modified time.Time         `json:"modified"`
	Metadata map[string]string `json:"metadata,omitempty"`
	// Resolved describes where a link leads in the end, if the calls reach that place. Its path is as a Request's.
	Resolved *Entry `json:"resolved,omitempty"`
}

// Event is a change that a Watch has seen, or the Error that ends it.
type Event struct {
	Path   string `json:"path"`
	Change string `json:"change"`
	Entry  *Entry `json:"entry,omitempty"`
	Error  *Error `json:"error,omitempty"`
}

// Code is the kind of an Error.
type Code string

// The codes. IsFolder says that a folder was read as a file. Retry says that nothing was done, and that the caller
// should look the workspace up again.
const (
	NoFile     Code = "no_file"
	IsFolder   Code = "is_folder"
	BadPath    Code = "bad_path"
	BadArchive Code = "bad_archive"
	DiskFull   Code = "disk_full"
	Failed     Code = "workspace_failed"
	Retry      Code = "retry"
)

// Error is a call's failure, in words for its user.
type Error struct {
	Code    Code   `json:"code"`
	Message string `json:"message"`
}

func (e *Error) Error() string { return e.Message }

// Errorf returns an Error.
func Errorf(code Code, format string, args ...any) *Error {
	return &Error{code, fmt.Sprintf(format, args...)}
}

// maxMessage bounds a message, since neither the guest nor a caller is trusted.
const maxMessage = 16 << 20

// Send writes a message: its length as a big-endian uint32, and its JSON.
func Send[M any](to io.Writer, message M) error {
	encoded, err := json.Marshal(message)
	if err == nil {
		_, err = to.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(encoded))), encoded...))
	}
	return err
}

// Receive reads a message, and nothing past it. The error is io.EOF only between messages.
func Receive[M any](from io.Reader) (message M, err error) {
	var size uint32
	if err := binary.Read(from, binary.BigEndian, &size); err != nil {
		return message, err
	} else if size > maxMessage {
		return message, fmt.Errorf("a message of %d bytes passes the limit of %d", size, maxMessage)
	}
	encoded, err := io.ReadAll(io.LimitReader(from, int64(size)))
	if err == nil {
		err = json.Unmarshal(encoded, &message)
	}
	return message, err
}
