package microvm

import (
	"slices"
	"strings"
	"testing"
)

// Only emulation runs on every machine, so its tests must stand for KVM too.
func TestEmulationChangesOnlyAFewFlags(t *testing.T) {
	m := machine{kernel: "kernel", initramfs: "initramfs", memory: 1 << 30, cpus: 2, disks: []disk{{"a", "a", false}, {"b", "b", true}}}
	withKVM, emulated := newQEMU(false).command(m), newQEMU(true).command(m)
	var changed []string
	for i := range max(len(withKVM), len(emulated)) {
		if withKVM[i] != emulated[i] {
			changed = append(changed, withKVM[i-1])
		}
	}
	if !slices.Equal(changed, []string{"-accel", "-cpu", "-append"}) || !strings.Contains(strings.Join(withKVM, " "), "-accel kvm -cpu host") {
		t.Errorf("%q differ between\n%q and\n%q", changed, withKVM, emulated)
	}
}
