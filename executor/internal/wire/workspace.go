package wire

// Service is what a stream of the worker's is for. Only a workspace's box is asked for one.
type Service string

// The services.
const (
	// ServiceSession takes the commands of one job, as the connection itself does, but for Reset. Sessions run side
	// by side. The processes that a program leaves go on, unless it was stopped.
	ServiceSession Service = "session"
	// ServiceCall answers one request of package wscall.
	ServiceCall Service = "call"
	// ServiceCount answers with one byte, which is 1 if a job's process is alive. ServiceKill then kills them all.
	ServiceCount Service = "count"
	ServiceKill  Service = "kill"
	// ServiceScan sends an Entry or a Skipped for Sandbox, all in it and any changes to the root, each folder before its
	// content, and then Done.
	ServiceScan Service = "scan"
	// ServiceFetch answers each Entry with the file's present Entry, its content and Done; or with Skipped if it is gone.
	ServiceFetch Service = "fetch"
	// ServiceRestore takes entries in the order of a scan, each followed by its content, and answers with Done.
	ServiceRestore Service = "restore"
)

// Window is the size of a terminal.
type Window struct{ Rows, Columns uint16 }

// IsSet reports whether there is a terminal.
func (w Window) IsSet() bool { return w != Window{} }

// Entry is anything in Sandbox, with a path relative to that. With an absolute path, it is a change to a writable root.
// Its path and its link may hold any bytes.
type Entry struct {
	Path, Link string
	// Mode has the type and the permissions, as stat gives them.
	Mode uint32
	Size int64
	// Modified and Changed are in nanoseconds since 1970.
	Modified, Changed int64
	Inode             int64
	// Shared says that the inode has further names.
	Shared bool
	// Recent says that Changed is so near the present that a further change might not move it.
	Recent bool
	// Attributes has the extended attributes that a job can set, each as its name, a NUL and its value.
	Attributes []string
	// Owner is nil if that is the box's user.
	Owner *Owner
}

// Opaque is the attribute of a folder in a writable root that has replaced the image's, where any other adds to it.
const Opaque = "user.overlay.opaque\x00y"

// Owner is a user and a group.
type Owner struct{ User, Group uint32 }

// The types in Entry.Mode.
const (
	TypeMask   = 0o170000
	TypeFile   = 0o100000
	TypeFolder = 0o040000
	TypeLink   = 0o120000
	TypePipe   = 0o010000
	// TypeRemoved stands for a file of the image that was removed from a writable root.
	TypeRemoved = 0o020000
)

// Seek skips a hole in a file.
type Seek struct{ Offset int64 }
