package testenv

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	"github.com/sandtrail/sandtrail/internal/settings"
)

// Dev runs `worker dev` and sets this process's variables to reach it. It is for examples, which have no T.
func Dev() (stop func(), err error) {
	bin, err := programs()
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "sandtrail-test-")
	if err != nil {
		return nil, err
	}
	var log lockedBuffer
	dev := exec.Command(filepath.Join(bin, "worker"), "dev", "--dir", dir, "--config", os.DevNull) //nolint:noctx // stop ends it.
	dev.Stderr, dev.SysProcAttr = &log, &syscall.SysProcAttr{Pdeathsig: syscall.SIGTERM}
	if err := dev.Start(); err != nil {
		return nil, err
	}
	stop = func() {
		_ = dev.Process.Signal(syscall.SIGTERM)
		_ = dev.Wait()
		_ = os.RemoveAll(dir)
	}
	for deadline := time.Now().Add(Patience); time.Now().Before(deadline); time.Sleep(50 * time.Millisecond) {
		if variables, err := settings.ReadEnvFile(filepath.Join(dir, "env")); err == nil {
			for name, value := range variables {
				_ = os.Setenv(name, value)
			}
			return stop, nil
		}
	}
	stop()
	return nil, fmt.Errorf("`worker dev` did not become ready:\n%s", log.String())
}
