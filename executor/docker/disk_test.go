package docker

import (
	"context"
	"os/exec"
	"strings"
	"testing"

	"github.com/docker/docker/api/types/mount"

	"github.com/sandtrail/sandtrail/executor"
	"github.com/sandtrail/sandtrail/executor/internal/guestconn"
	"github.com/sandtrail/sandtrail/executor/internal/wire"
	"github.com/sandtrail/sandtrail/internal/dev/testenv"
	"github.com/sandtrail/sandtrail/job"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func TestAGuestLeavesAnotherBoxsDiskAlone(t *testing.T) {
	for name, runtime := range map[string]string{"docker": "", "gvisor": "sandtrail-runsc"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ctx := t.Context()
			b, err := New(Options{Guest: testenv.Program(t, "guest"), Fleet: job.NewID().String(), Owner: job.NewID().String(), Runtime: runtime})
			testenv.Must(t, err)
			t.Cleanup(func() { testenv.Must(t, b.Close(context.Background())) })
			spec := executor.BoxSpec{Memory: 64 * job.MiB, Disk: 4 * job.MiB, Processes: 16, CPUs: 1}
			spec.ImageDigest, err = b.Resolve(ctx, executor.BuiltinRuntimes()["bash"].Image)
			testenv.Must(t, err)
			testenv.Must(t, b.installGuest(ctx, spec.ImageDigest))

			attach := func() mount.Mount {
				disk, release, err := b.attachDisk(ctx, spec)
				testenv.Must(t, err)
				t.Cleanup(release)
				return disk
			}
			start := func(disk mount.Mount) (id string, err error) {
				host, err := b.hostConfig(ctx, spec)
				testenv.Must(t, err)
				delete(host.Tmpfs, wire.Sandbox)
				host.Mounts = append(host.Mounts, disk)
				c, err := b.startGuest(ctx, spec, host)
				testenv.Must(t, err)
				conn, err := guestconn.Open(ctx, c)
				t.Cleanup(conn.Close)
				return c.id, err
			}
			// The engine finds one disk under the name that the other had.
			own, lost := attach(), attach()
			lost.VolumeOptions.DriverConfig = own.VolumeOptions.DriverConfig
			refused := func(when string) {
				if _, err := start(lost); err == nil || !strings.Contains(err.Error(), "not the disk that was made for this box") {
					t.Errorf("%s, another box got %v", when, err)
				}
			}

			refused("before the disk's own box started")
			id, err := start(own)
			testenv.Must(t, err)
			sh := func(cmd string) string {
				out, err := exec.CommandContext(ctx, "docker", "--host", b.engine.DaemonHost(), "exec", id, "sh", "-c", cmd).Output()
				testenv.Must(t, err)
				return string(out)
			}
			const describe = "find /sandbox -printf '%p %U %m\n'"
			want := sh("touch /sandbox/kept; " + describe)
			refused("while the disk was in use")
			if got := sh(describe); got != want {
				t.Errorf("got %q, want %q", got, want)
			}
		})
	}
}
