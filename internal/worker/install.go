package worker

import (
	"fmt"
	"net/url"
	"slices"

	"github.com/sandtrail/sandtrail/executor"
	"github.com/sandtrail/sandtrail/netguard"
	"github.com/sandtrail/sandtrail/store"
)

func (n Network) install(packages []string, log *networkLog) *executor.Install {
	return &executor.Install{
		Packages: packages, Env: n.Indexes, CA: n.CA,
		Open: func(indexes []string) (executor.Egress, func(), error) {
			rules := netguard.Rules{Allow: slices.Clone(n.PackageHosts), Setting: "the operator's packages.allow, with the indexes,"}
			for _, index := range indexes {
				if parsed, err := url.Parse(index); err == nil && parsed.Host != "" {
					rules.Allow = append(rules.Allow, netguard.HostPort(parsed))
				}
			}
			egress, err := log.NewEgress(rules)
			if err != nil {
				return nil, nil, fmt.Errorf("the index's address: %w", err)
			}
			return egress, egress.Close, nil
		},
		Done: func(installed []executor.Package) {
			log.recorder.add(func(r *store.Report) {
				for _, p := range installed {
					r.Packages = append(r.Packages, store.Package(p))
				}
			})
		},
	}
}

// missingPackages returns what must be installed for a task.
func (w *Worker) missingPackages(task *executor.Task, installer executor.Installer) []string {
	if len(task.Job.Packages) == 0 {
		return nil
	}
	image := w.imageOf(task.ImageDigest)
	missing := slices.DeleteFunc(slices.Clone(task.Job.Packages), func(name string) bool { return hasPackages(image, []string{name}) })
	if len(missing) > 0 && installer.Mount == executor.NodeModules {
		return slices.Concat(image.Packages, missing)
	}
	return missing
}
