package vm

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandtrail/sandtrail/internal/lib/userid"
)

// StreamDescriptor is where the VMM finds its connection to the worker.
const StreamDescriptor = 3

// WriteLease lets a supervisor's VMM run until a time. That is sent as a reading of the host's monotonic clock, so a
// message that is delayed cannot make it later.
func WriteLease(supervisor io.Writer, until time.Time) error {
	return binary.Write(supervisor, binary.BigEndian, sinceBoot()+time.Until(until))
}

func sinceBoot() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &now) // It fails only for an unknown clock.
	return time.Duration(now.Nano())
}

// Supervise runs a VMM as a user of its own, until it exits, its lease ends, or the worker is gone. The arguments are the
// worker's socket and the VMM's command. It must be process 1 of a container, whose end then kills the VMM. Leases come
// on standard input.
func Supervise(args []string) error {
	if os.Getpid() != 1 || len(args) < 2 {
		return errors.New("must be process 1 of a container; workers start it by themselves")
	}
	vmm, err := startVMM(args[0], args[1:])
	if err != nil {
		return fmt.Errorf("start the VMM: %w", err)
	}
	ended := make(chan error, 3)
	go func() { ended <- vmm.Wait() }()
	// The worker writes the first lease as soon as it has the connection.
	expiry := time.AfterFunc(5*time.Second, func() { ended <- errors.New("the worker's lease ran out") })
	go func() {
		for until := time.Duration(0); binary.Read(os.Stdin, binary.BigEndian, &until) == nil; {
			expiry.Reset(until - sinceBoot())
		}
		ended <- nil
	}()
	return <-ended
}

func startVMM(socket string, argv []string) (*exec.Cmd, error) {
	conn, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: socket})
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	stream, err := conn.File()
	if err != nil {
		return nil, err
	}
	defer stream.Close()
	// No two VMMs share a user, and none has the supervisor's, which it could then signal.
	id := userid.Random()
	// This is the container's own node, if it has one. The VMM says so if it cannot open it.
	_ = os.Chown("/dev/kvm", id, id)
	vmm := exec.Command(argv[0], argv[1:]...) //nolint:noctx // It ends with this process.
	vmm.Env, vmm.ExtraFiles = []string{}, []*os.File{stream}
	// The VM's console joins the VMM's errors, of which the worker keeps the start.
	vmm.Stdout, vmm.Stderr = os.Stderr, os.Stderr
	vmm.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: uint32(id), Gid: uint32(id)}}
	return vmm, vmm.Start()
}
