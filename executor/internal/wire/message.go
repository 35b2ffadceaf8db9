package wire

import (
	"bytes"
	"path"
	"strings"
	"time"
)

// Sandbox is the job's own folder, and its home.
const Sandbox = "/sandbox"

// Temporary is the other folder that jobs keep files in.
const Temporary = "/tmp"

// UserVariable tells the guest the name of the box's user, if the box has Aliases.
const UserVariable = "SANDTRAIL_USER"

// AccountVariable tells the guest of a box with a writable root which of the image's users jobs run as.
const AccountVariable = "SANDTRAIL_ACCOUNT"

// DiskVariable tells the guest the mark that Sandbox must have, if that is a disk which was mounted by name.
const DiskVariable = "SANDTRAIL_DISK_MARK"

// Aliases returns the further paths of Sandbox in a box whose user has a name of its own. The first is that user's home.
func Aliases(user string) []string {
	if user == "" {
		return nil
	}
	return []string{"/home/" + user, "/workspace"}
}

// Absolute returns a path that is either absolute or relative to Sandbox as an absolute one.
func Absolute(name string) string {
	if path.IsAbs(name) {
		return name
	}
	return path.Join(Sandbox, name)
}

// GuestDir holds the guest program.
const GuestDir = "/.sandtrail"

// GuestProgram is where a box has the guest.
const GuestProgram = GuestDir + "/guest"

// Watched names the system calls that no honest job makes. The guest denies and reports them; clone
// and unshare only when they ask for a namespace, and a debugger's only when they reach for a process that is not the job's.
var Watched = []string{
	"mount", "umount2", "pivot_root", "chroot", "move_mount", "open_tree", "fsopen", "fsmount", "fsconfig", "fspick", "mount_setattr",
	"ptrace", "process_vm_readv", "process_vm_writev", "open_by_handle_at",
	"init_module", "finit_module", "delete_module", "kexec_load", "kexec_file_load", "bpf",
	"reboot", "swapon", "swapoff", "acct", "add_key", "request_key", "keyctl",
	"setns", "unshare", "clone",
}

// Denied reports further tries of a Watched call.
type Denied struct {
	Syscall string
	Count   int64
}

// Hello says that the box is ready.
type Hello struct {
	Version int
	// Fault, if set, is why the guest cannot confine jobs here.
	Fault string
	// Cores lists the processors that the box may use.
	Cores []int
}

// File heads the content of a regular file, or is a symbolic link. Its path is relative to Sandbox, or starts with Temporary.
type File struct {
	Path string
	Size int64
	// Mode has the permission bits.
	Mode uint16
	// Link is the target of a symbolic link, which has no content.
	Link string
	// Archive says that the content is a tar archive, which is unpacked in a folder at Path.
	Archive bool
}

// Lease is the time after which the guest kills the program, unless it is extended. It counts from
// just before Hello was sent, so a frame that is delayed cannot make it later.
type Lease struct {
	Until time.Duration
}

// Exec runs one program as the box's user.
type Exec struct {
	Argv []string
	// Env is added to the image's variables; a later entry wins.
	Env []string
	// Path, if set, goes before the rest of PATH.
	Path string
	// User, if set, is one of the image's, as NAME or ID with perhaps :GROUP. Only a box with a writable root takes one.
	User string
	// Resident, if set, is an interpreter to fork in place of starting Argv, which it must behave as.
	Resident *Resident
	// Dir is made if it is relative to Sandbox, and must exist if it is absolute.
	Dir       string
	Wall, CPU time.Duration
	Output    int64
	Processes int
	// Memory is the limit where the box has no cgroup to hold it.
	Memory int64
	// Alone has the processes that a program of a session leaves killed when it ends, as they always are outside one.
	Alone bool
	// Private, if set, is a folder under Temporary that holds the code of a program of a session. It gets a link to
	// each entry of Sandbox, so that the code finds them beside itself, and what the program adds to it is moved there.
	Private string
	// Terminal, if it has a size, gives a program of a session a terminal in place of pipes.
	Terminal Window
	// OwnWall, if set, is a second limit on time by the clock, which leaves out what is not the program's doing.
	OwnWall time.Duration
	// Interactive has output sent at once, and the wait for an answer left out of OwnWall. An empty Stdout frame
	// then says that the program is stalled: past its OwnWall if no answer is coming, or without an OwnWall, idle.
	Interactive bool
	// MergeStderr gives the program its standard output's pipe as its standard error too.
	MergeStderr bool
	// Stack, if set, replaces the usual stack limit.
	Stack int64
	Cores []int
	Lease Lease
}

// Cause is why the guest stopped a program.
type Cause string

// The causes.
const (
	CauseWall      Cause = "wall"
	CauseOwnWall   Cause = "own wall"
	CauseCPU       Cause = "cpu"
	CauseMemory    Cause = "memory"
	CauseProcesses Cause = "processes"
	CauseOutput    Cause = "output"
	CauseDisk      Cause = "disk"    // the files that were put did not fit, so nothing ran
	CauseFiles     Cause = "files"   // something in the box was in their way, so nothing ran
	CauseWorkdir   Cause = "workdir" // the folder that Fault names does not exist, so nothing ran
	CauseUser      Cause = "user"    // the image lacks the user that Fault names, so nothing ran
	CauseKill      Cause = "kill"
	CauseLease     Cause = "lease"
)

// Started reports the process of a program of a session, before its output.
type Started struct{ PID int }

// Exit reports a program's end. By then all its output has been sent.
type Exit struct {
	Code   int
	Signal string
	Cause  Cause
	// Fault, if set, is why the program could not be started.
	Fault     string
	Wall, CPU time.Duration
	Memory    int64
}

// Get asks for the regular files under Sandbox that match any glob.
type Get struct {
	// In, if set, is a folder under Temporary that takes the place of Sandbox.
	In    string
	Globs []string
	// Except is a prefix of the paths to pass over.
	Except string
	Bytes  int64
	Files  int
	// Links has symbolic links sent, and not skipped.
	Links bool
}

// Skipped names a match that Get left out.
type Skipped struct {
	Path, Reason string
}

// Done answers Get and Reset. A box whose Reset has a Fault must not be used again.
type Done struct {
	Fault string
}

// DoneFrame returns a Done with a fault, which may be nil.
func DoneFrame(fault error) Frame {
	var done Done
	if fault != nil {
		done.Fault = fault.Error()
	}
	return Encode(KindDone, done)
}

// IsProgram reports whether content starts as a script or an ELF program does.
func IsProgram(start []byte) bool {
	return bytes.HasPrefix(start, []byte("#!")) || bytes.HasPrefix(start, []byte("\x7fELF"))
}

// CertificatesFile is where a box has the host's certificates, if the operator gives them to jobs.
const CertificatesFile = GuestDir + "/certificates.pem"

// CertificateEnv returns the variables by which common programs trust the certificates in a file.
func CertificateEnv(file string) (env []string) {
	for name := range strings.FieldsSeq("SSL_CERT_FILE CURL_CA_BUNDLE GIT_SSL_CAINFO REQUESTS_CA_BUNDLE PIP_CERT NODE_EXTRA_CA_CERTS DENO_CERT") {
		env = append(env, name+"="+file)
	}
	return env
}
