// Package vm is the guest program's part in a microVM. On the host it supervises the VMM. In the VM it is the kernel's
// init, which builds a box much as a container engine would, and starts the guest as process 1 of that.
package vm

// These arguments have the guest program call Supervise, Init or Enter.
const (
	SuperviseArgument = "supervise-vmm"
	InitArgument      = "init-vm"
	EnterArgument     = "enter-box"
)

// The serial numbers of a VM's disks.
const (
	ImageDisk     = "image"
	PackagesDisk  = "packages"
	WorkspaceDisk = "workspace"
)

// OutOfMemory is what Init writes to the console if the guest was killed for memory.
const OutOfMemory = "the box ran out of memory"

// Box describes what Init is to build. The worker sends it as the first line of the stream, in JSON.
type Box struct {
	// Disks lists those that the VM has. With a WorkspaceDisk, the root is writable and the box has sudo.
	Disks []string
	Env   []string
	// Memory and Threads include the guest's own.
	Memory, Threads int64
	CPUs            float64
	// Folders are the file systems in memory.
	Folders []Folder
	// PackagesMount is where the PackagesDisk goes, and Aliases are further paths of /sandbox.
	PackagesMount string
	Aliases       []string
}

// Folder is a file system in memory, with its limits.
type Folder struct {
	Path         string
	Bytes, Files int64
}
