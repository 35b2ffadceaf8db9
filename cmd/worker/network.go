package main

import (
	"github.com/sandtrail/sandtrail/internal/imagebuild"
	"github.com/sandtrail/sandtrail/internal/settings"
	"github.com/sandtrail/sandtrail/internal/worker"
)

func networkPolicy(s *settings.Settings) (worker.Network, error) {
	guard, err := s.JobGuard()
	variables := map[string]string{}
	for name, c := range s.Credentials {
		variables[name] = c.Variable
	}
	return worker.Network{
		Guard: guard, Modes: s.Netguard.Modes, Variables: variables,
		CodeHosts: s.CodeURL.Allow, PlainCode: s.CodeURL.AllowHTTP, PinnedCode: s.CodeURL.RequireSHA256,
		OnDemand: s.Packages.OnDemand, Indexes: s.Packages.Indexes(), PackageHosts: s.Packages.Allow, CA: imagebuild.HostCertificates(),
	}, err
}
