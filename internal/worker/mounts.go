package worker

import (
	"fmt"
	"maps"
	"slices"

	"github.com/sandtrail/sandtrail/executor"
	"github.com/sandtrail/sandtrail/store"
)

// TenantMount is a read-only folder of the host's that some tenants' jobs may ask for by name.
type TenantMount struct {
	Name string
	// Tenants may hold store.AnyTenant.
	Tenants []string
	executor.Mount
}

// mounts returns the folders that a tenant's job has named.
func (p Policy) mounts(tenant string, names []string) (chosen []executor.Mount, err error) {
	offered := map[string]executor.Mount{}
	for _, m := range slices.Backward(p.Mounts) { // So that the first of a name wins.
		if slices.Contains(m.Tenants, tenant) || slices.Contains(m.Tenants, store.AnyTenant) {
			offered[m.Name] = m.Mount
		}
	}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		m, found := offered[name]
		if !found {
			return nil, fmt.Errorf("the operator's tenant_mounts offers the tenant no mount %q; it offers %q", name, slices.Sorted(maps.Keys(offered)))
		} else if slices.ContainsFunc(chosen, func(other executor.Mount) bool { return other.Target == m.Target }) {
			return nil, fmt.Errorf("the mount %q is at %s, as another of the job's is", name, m.Target)
		}
		chosen = append(chosen, m)
	}
	return chosen, nil
}
