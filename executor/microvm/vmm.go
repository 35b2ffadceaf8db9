package microvm

import "github.com/sandtrail/sandtrail/job"

// vmmThreads is how many a VMM and its supervisor may have, besides one for each of the VM's processors.
const vmmThreads = 64

// vmm is a virtual machine monitor. All else, from the disks to the confinement, is the same for any of them.
type vmm interface {
	// command runs a machine until it resets. The machine's first virtio serial port is connected to the descriptor
	// vm.StreamDescriptor, and its console to standard output.
	command(m machine) []string
	// overhead is the memory that it needs besides the VM's.
	overhead() job.Size
}

// machine is a VM. Its paths are those that the VMM sees.
type machine struct {
	kernel, initramfs string
	memory            job.Size
	cpus              int
	disks             []disk
}

type disk struct {
	serial, path string
	writable     bool
}
