package settings

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/sandtrail/sandtrail/internal/lib/hostrule"
	"github.com/sandtrail/sandtrail/job"
)

// registryName is a host, which has a dot or a port, and a path.
var registryName = regexp.MustCompile(`^([a-z0-9-]+(\.[a-z0-9-]+)+(:\d+)?|[a-z0-9-]+:\d+)(/[a-z0-9][a-z0-9._-]*)+$`)

// Repos holds the settings that worker.Repos describes.
type Repos struct {
	Allow        []string `json:"allow"`
	Env          []string `json:"env"`
	SharedKernel bool     `json:"shared_kernel"`
	CacheSize    job.Size `json:"cache_size"`
}

func (s *Settings) checkRepos() error {
	if _, err := hostrule.ParseAllow(s.Repos.Allow); err != nil {
		return fmt.Errorf("repos.allow: %w", err)
	} else if s.Images.Registry != "" && !registryName.MatchString(s.Images.Registry) {
		return fmt.Errorf("images.registry: %.70q must be a host and a path, such as registry.example.com/sandtrail", s.Images.Registry)
	}
	for i, entry := range s.Repos.Env {
		if name, _, assigns := strings.Cut(entry, "="); !assigns || !variableName.MatchString(name) {
			return fmt.Errorf("repos.env[%d]: must be NAME=value", i)
		}
	}
	return nil
}
