package vm

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandtrail/sandtrail/executor/internal/boxroot"
	"github.com/sandtrail/sandtrail/executor/internal/wire"
)

const boxCgroup = "/sys/fs/cgroup/box"

// Init is process 1 of a VM. It powers the VM off when the box's guest has ended.
func Init() error {
	if os.Getpid() != 1 || os.Getenv(initMark) == "" {
		return errors.New("must be process 1 of a microVM; workers start it by themselves")
	}
	if err := runBox(); err != nil {
		fmt.Fprintln(os.Stderr, err)
	}
	_ = unix.IoctlSetInt(int(os.Stderr.Fd()), unix.TCSBRK, 1) // This waits for the console to take it all.
	return unix.Reboot(unix.LINUX_REBOOT_CMD_RESTART)         // The VMM exits instead.
}

// initMark is a variable that only the kernel's command line sets.
const initMark = "SANDTRAIL_INIT"

// KernelArguments end a kernel's command line, and have it start Init.
const KernelArguments = initMark + "=1 rdinit=" + wire.GuestProgram + " -- " + InitArgument

func runBox() error {
	if err := prepareKernel(); err != nil {
		return err
	}
	stream, box, err := awaitWorker()
	if err != nil {
		return fmt.Errorf("read the box's description: %w", err)
	}
	if err := limit(box); err != nil {
		return err
	}
	if err := mountRoot(box); err != nil {
		return err
	}
	cgroup, err := os.Open(boxCgroup)
	if err != nil {
		return err
	}
	guest := exec.Command(wire.GuestProgram, EnterArgument) //nolint:noctx // It ends with the VM.
	guest.Env, guest.Dir, guest.Stdin, guest.Stdout, guest.Stderr = box.Env, "/", stream, stream, os.Stderr
	guest.SysProcAttr = &syscall.SysProcAttr{
		Chroot: rootDir, Cloneflags: unix.CLONE_NEWPID | unix.CLONE_NEWCGROUP, UseCgroupFD: true, CgroupFD: int(cgroup.Fd()), Setsid: true,
	}
	if box.isWritable() {
		changes, err := os.Open(upperDir)
		if err != nil {
			return err
		}
		guest.Args, guest.ExtraFiles = append(guest.Args, writableArgument), []*os.File{changes}
	}
	err = guest.Run()
	events, _ := os.ReadFile(boxCgroup + "/memory.events")
	if err != nil && regexp.MustCompile(`(?m)^oom_kill [1-9]`).Match(events) {
		return errors.New(OutOfMemory)
	}
	return err
}

func (b Box) isWritable() bool { return slices.Contains(b.Disks, WorkspaceDisk) }

// prepareKernel mounts the kernel's own file systems, loads the drivers, and brings the loopback interface up.
func prepareKernel() error {
	err := cmp.Or(
		boxroot.Mount("devtmpfs", "/dev", "devtmpfs", 0, ""), boxroot.Mount("proc", "/proc", "proc", 0, ""),
		boxroot.Mount("sysfs", "/sys", "sysfs", 0, ""), boxroot.Mount("cgroup2", "/sys/fs/cgroup", "cgroup2", 0, ""),
	)
	if err != nil {
		return err
	}
	modules, _ := filepath.Glob("/modules/*")
	for _, path := range modules {
		module, err := os.ReadFile(path)
		if err == nil {
			err = unix.InitModule(module, "")
		}
		if err != nil && !errors.Is(err, unix.ENODEV) { // Some are for one kind of processor.
			return fmt.Errorf("load %s: %w", path, err)
		}
	}
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	loopback, _ := unix.NewIfreq("lo") // It fails only for a long name.
	loopback.SetUint16(unix.IFF_UP)
	return cmp.Or(unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, loopback), unix.Sethostname([]byte("sandbox")))
}

// awaitWorker opens the stream, and reads no further than the Box.
func awaitWorker() (stream *os.File, box Box, err error) {
	const pause = 2 * time.Millisecond
	// The port appears, and is then connected, a moment after its driver has started.
	for ; stream == nil; time.Sleep(pause) {
		if ports, _ := filepath.Glob("/dev/vport*"); ports != nil {
			stream, _ = os.OpenFile(ports[0], os.O_RDWR, 0)
		}
	}
	// The worker sends nothing more until the guest has greeted.
	var line strings.Builder
	for buffer := make([]byte, 4096); !strings.HasSuffix(line.String(), "\n"); {
		n, err := stream.Read(buffer)
		if line.Write(buffer[:n]); errors.Is(err, io.EOF) {
			time.Sleep(pause)
		} else if err != nil {
			return nil, box, err
		}
	}
	err = json.Unmarshal([]byte(line.String()), &box)
	return stream, box, err
}

// limit makes the box's cgroup, and lifts the limits that the kernel has derived from the VM's small memory.
func limit(box Box) error {
	const period = 100_000
	if err := os.Mkdir(boxCgroup, 0o755); err != nil {
		return err
	}
	for _, setting := range [][2]string{
		{"/sys/fs/cgroup/cgroup.subtree_control", "+memory +pids +cpu"},
		{boxCgroup + "/memory.max", fmt.Sprint(box.Memory)},
		{boxCgroup + "/pids.max", fmt.Sprint(box.Threads)},
		{boxCgroup + "/cpu.max", fmt.Sprint(max(int64(box.CPUs*period), 1000), period)},
		// A large allocation then fails as it does on a large host: when it is used, and by the name of the limit.
		{"/proc/sys/vm/overcommit_memory", "1"},
		{"/proc/sys/kernel/threads-max", "65536"},
		{"/proc/sys/fs/file-max", "1048576"},
		{"/proc/sys/fs/inotify/max_user_watches", "524288"},
		{"/proc/sys/net/ipv4/ip_unprivileged_port_start", "0"},
		{"/proc/sys/" + wire.TimeWaitSysctl, "0"},
		{"/proc/sys/kernel/modules_disabled", "1"},
	} {
		if err := os.WriteFile(setting[0], []byte(setting[1]), 0); err != nil {
			return err
		}
	}
	return cmp.Or(
		syscall.Setrlimit(unix.RLIMIT_NOFILE, &syscall.Rlimit{Cur: 1 << 20, Max: 1 << 20}),
		syscall.Setrlimit(unix.RLIMIT_NPROC, &syscall.Rlimit{Cur: unix.RLIM_INFINITY, Max: unix.RLIM_INFINITY}),
	)
}
