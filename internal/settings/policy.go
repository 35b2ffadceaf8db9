package settings

import (
	"encoding/json"
	"regexp"
	"strings"

	"github.com/sandtrail/sandtrail/executor"
)

// urlSecrets matches the parts of a URL that can hold a password or a token: the user, and the query.
var urlSecrets = regexp.MustCompile(`(://)[^/\s]*@|(://[^?\s]*)\?\S*`)

// WorkerPolicy returns the settings that decide what a worker's jobs may do, as JSON for the audit record. Settings are
// listed one by one, so that a new secret cannot get in by itself.
func (s *Settings) WorkerPolicy() (json.RawMessage, error) {
	type credential struct {
		URL      string   `json:"url"`
		Header   string   `json:"header"`
		Tenants  []string `json:"tenants"`
		Variable string   `json:"variable"`
	}
	credentials := map[string]credential{}
	for name, c := range s.Credentials {
		credentials[name] = credential{withoutSecrets(c.URL), c.Header, c.Tenants, c.Variable}
	}
	runtimes := map[string]executor.Runtime{}
	for name, r := range s.Runtimes {
		r.Env, r.OnDemand.Env = variableNames(r.Env), variableNames(r.OnDemand.Env)
		r.OnDemand.Indexes, r.OnDemand.Script = withoutSecrets(r.OnDemand.Indexes), withoutSecrets(r.OnDemand.Script)
		install := r.Install
		r.Install = nil
		for _, word := range install {
			r.Install = append(r.Install, withoutSecrets(word))
		}
		runtimes[name] = r
	}
	netguard, packages := s.Netguard, s.Packages
	netguard.Proxy = withoutSecrets(netguard.Proxy[strings.LastIndex(netguard.Proxy, "@")+1:])
	return json.Marshal(map[string]any{
		"backend": s.Backends(), "docker.runtime": s.Docker.Runtime, "microvm.emulate": s.MicroVM.Emulate,
		"ceilings": s.Ceilings, "blobs.ceiling": s.Blobs.Ceiling, "workspaces.max": s.Workspaces.Max, "redis_tenant": s.RedisTenant,
		"runtimes": runtimes, "images.allow": s.Images.Allow, "mounts": s.Mounts, "tenant_mounts": s.TenantMounts, "host_certificates": s.HostCertificates,
		"netguard": netguard, "credentials": credentials, "code_url": s.CodeURL,
		"packages.on_demand": packages.OnDemand, "packages.allow": packages.Allow,
		"packages.pip_index": hostOnly(packages.PipIndex), "packages.npm_registry": hostOnly(packages.NPMRegistry),
	})
}

func withoutSecrets(text string) string {
	// The second pass takes the query of a URL whose user the first has taken.
	return urlSecrets.ReplaceAllString(urlSecrets.ReplaceAllString(text, "$1$2"), "$1$2")
}

// hostOnly is for the address of a package index, some of which have a token in their path.
func hostOnly(address string) string {
	_, rest, _ := strings.Cut(withoutSecrets(address), "://")
	host, _, _ := strings.Cut(rest, "/")
	return host
}

func variableNames(env []string) (names []string) {
	for _, entry := range env {
		name, _, _ := strings.Cut(entry, "=")
		names = append(names, name)
	}
	return names
}
