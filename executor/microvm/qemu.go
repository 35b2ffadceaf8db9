package microvm

import (
	"fmt"
	"strings"

	"github.com/sandtrail/sandtrail/executor/internal/vm"
	"github.com/sandtrail/sandtrail/job"
)

// translationCache is the memory in which QEMU keeps the code that it has translated, if it emulates.
const translationCache = 128 * job.MiB

// qemu uses the machine type microvm, which has no PCI bus. Its fields are all that emulation changes.
type qemu struct {
	accelerator, cpu, kernelArguments string
	extraMemory                       job.Size
}

func newQEMU(emulate bool) qemu {
	if !emulate {
		return qemu{accelerator: "kvm", cpu: "host"}
	}
	return qemu{
		accelerator: fmt.Sprint("tcg,tb-size=", int64(translationCache/job.MiB)), extraMemory: translationCache,
		// This model has all that current runtimes need, and none of the vector instructions that are slow to emulate.
		// Without arat, an idle VM keeps its timer ticking.
		cpu: "qemu64,+ssse3,+sse4.1,+sse4.2,+popcnt,+rdrand,+arat",
		// An emulated kernel hangs as it calibrates its clock.
		kernelArguments: fmt.Sprintf("tsc_early_khz=%d tsc=reliable", tscKilohertz()),
	}
}

func (q qemu) overhead() job.Size { return 64*job.MiB + q.extraMemory }

func (q qemu) command(m machine) []string {
	// The kernel prints only its panics, and then resets.
	const common = "console=ttyS0 loglevel=1 panic=-1 reboot=t cryptomgr.notests pci=off"
	argv := []string{
		"/usr/bin/qemu-system-x86_64", "-machine", "microvm,rtc=on", "-accel", q.accelerator, "-cpu", q.cpu,
		"-smp", fmt.Sprint(m.cpus), "-m", fmt.Sprint(int64(m.memory / job.MiB)),
		"-nodefaults", "-no-user-config", "-nic", "none", "-display", "none", "-no-reboot",
		"-sandbox", "on,obsolete=deny,elevateprivileges=deny,spawn=deny,resourcecontrol=deny",
		"-kernel", m.kernel, "-initrd", m.initramfs, "-append", strings.Join([]string{common, q.kernelArguments, vm.KernelArguments}, " "),
		"-serial", "stdio", "-object", "main-loop,id=loop,thread-pool-max=8",
		"-chardev", fmt.Sprint("socket,id=worker,fd=", vm.StreamDescriptor), "-device", "virtio-serial-device,max_ports=2", "-device", "virtserialport,chardev=worker",
	}
	for _, d := range m.disks {
		// A writable disk does not outlive its VM, so nothing need be flushed.
		access := map[bool]string{false: "read-only=on", true: "cache=unsafe,discard=unmap"}[d.writable]
		argv = append(argv, "-drive", fmt.Sprintf("id=%s,file=%s,format=raw,if=none,file.locking=off,%s", d.serial, d.path, access),
			"-device", fmt.Sprintf("virtio-blk-device,drive=%s,serial=%[1]s", d.serial))
	}
	return argv
}
