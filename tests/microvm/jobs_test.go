package microvm_test

import (
	"crypto/sha256"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/sandtrail/sandtrail/internal/dev/testenv"
	"github.com/sandtrail/sandtrail/internal/settings"
	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/tests/fleet/fault"
)

const bootID = "/proc/sys/kernel/random/boot_id"

var printBootID = patient(job.Job{Cmd: "cat " + bootID})

func recordOf(r *fault.Rig, id job.ID) string {
	return testenv.Query[string](r.T, r.Store, "SELECT concat_ws(' ', backend, kernel_sha256, emulated) FROM audit.executions WHERE job_id = $1", id)
}

// vmRecord is what the record must say of a job in a microVM. The kernel is read from the image that it was built in.
func vmRecord(t *testing.T) string {
	sum := docker(t, "run", "--rm", "--network", "none", "sandtrail/microvm", "sha256sum", "/boot/kernel")
	return fmt.Sprintf("%s %.*s t", settings.MicroVM, 2*sha256.Size, sum)
}

func TestWhichJobsGetAMicroVM(t *testing.T) {
	t.Parallel()
	r, role := newRig(t)
	ownKernel, err := os.ReadFile(bootID)
	testenv.Must(t, err)
	inVM := printBootID
	inVM.Isolation = job.VM

	// One job is queued before its tenant needs a microVM, and one after.
	strict := r.Tenant("strict")
	before, err := strict.Submit(t.Context(), printBootID)
	testenv.Must(t, err)
	r.OK("worker", "tenants", "set", "strict", "--isolation", "vm")
	after, err := strict.Submit(t.Context(), printBootID)
	testenv.Must(t, err)
	asking := r.Submit(inVM)
	r.Join("containers", "2", role)
	testenv.Await(t, "the worker without microVMs to pass them all", func() bool {
		return testenv.Query[bool](t, r.Store, `SELECT count(*) = 3 FROM sandtrail.live JOIN sandtrail.offers USING (class) WHERE reason LIKE '%lacks the backend microvm'`)
	})

	r.Join("both", "1", role, "SANDTRAIL_BACKEND=docker,microvm", "SANDTRAIL_NETGUARD_MODES=none,host")
	var kernels []string
	for _, id := range []job.ID{before, after} {
		result, err := strict.Wait(t.Context(), id)
		testenv.Must(t, err)
		kernels = append(kernels, stdoutOf(t, result))
	}
	equal(t, "the kernel of the tenant's next job", kernels[1], kernels[0])
	if other := stdoutOf(t, r.Result(asking)); other == kernels[0] || other == string(ownKernel) || kernels[0] == string(ownKernel) {
		t.Errorf("two tenants and the host have the kernels %q, %q and %q", kernels[0], other, ownKernel)
	}
	inRecord := vmRecord(t)
	for id, want := range map[job.ID]string{before: inRecord, asking: inRecord, r.Do(printBootID).ID: "docker"} {
		equal(t, "the record", recordOf(r, id), want)
	}

	t.Run("no root outside a workspace", func(t *testing.T) {
		inVM.Cmd = `ls /sys/class/net; command -v sudo; find /.sandtrail -perm /4000; touch /var/tmp/a 2> /dev/null; echo $?; grep NoNewPrivs /proc/self/status`
		equal(t, "output", stdoutOf(t, r.Do(inVM)), "lo\n1\nNoNewPrivs:\t1\n")
	})
	t.Run("no network of the host's", func(t *testing.T) {
		got, err := strict.Run(t.Context(), job.Job{Cmd: "true", Network: job.Network{Mode: job.NetworkHost}})
		testenv.Must(t, err)
		mentions(t, string(got.Status)+": "+got.Message, "rejected: a microVM has no network card")
	})
	mentions(t, r.OK("audit", "show", asking.String()), "backend=microvm kernel_sha256=", "emulated=true")
	mentions(t, r.OK("worker", "tenants", "--json"), `"requires_vm":true`)
	r.OK("worker", "tenants", "unset", "strict")
	if strings.Contains(r.OK("worker", "tenants", "--json"), `"requires_vm":true`) {
		t.Error("the tenant still needs microVMs")
	}
	r.OK("audit", "verify")
}
