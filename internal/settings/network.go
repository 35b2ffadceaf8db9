package settings

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"

	"github.com/sandtrail/sandtrail/internal/lib/hostrule"
	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/netguard"
)

var variableName = regexp.MustCompile(`^[A-Za-z_]\w*$`)

// Netguard holds the settings that netguard.Config describes, and the modes that jobs may ask for.
type Netguard struct {
	Modes          []job.NetworkMode `json:"modes"`
	Allow          []string          `json:"allow"`
	Deny           []string          `json:"deny"`
	AllowAddresses []string          `json:"allow_addresses"`
	Hosts          []string          `json:"hosts"`
	TLSPorts       []uint16          `json:"tls_ports"`
	Proxy          string            `json:"proxy"`
	NoProxy        []string          `json:"no_proxy"`
	ProxyResolves  bool              `json:"proxy_resolves"`
	Limits         struct {
		Connections int      `json:"connections"`
		Rate        int      `json:"rate"`
		Bytes       job.Size `json:"bytes"`
		PerHost     int      `json:"per_host"`
	} `json:"limits"`
}

// CodeURL says where code may be fetched from.
type CodeURL struct {
	Allow         []string `json:"allow"`
	AllowHTTP     bool     `json:"allow_http"`
	RequireSHA256 bool     `json:"require_sha256"`
}

// Packages says where packages come from, on demand and into images.
type Packages struct {
	OnDemand    bool   `json:"on_demand"`
	PipIndex    string `json:"pip_index"`
	NPMRegistry string `json:"npm_registry"`
	// CondaChannel is where builds of images get conda-forge's packages.
	CondaChannel string   `json:"conda_channel"`
	Allow        []string `json:"allow"`
	Cache        int      `json:"cache"`
	CacheDir     string   `json:"cache_dir"`
}

// Indexes returns the addresses that are set, by the variable that installers read.
func (p Packages) Indexes() map[string]string {
	indexes := map[string]string{}
	for name, address := range map[string]string{"PIP_INDEX_URL": p.PipIndex, "NPM_CONFIG_REGISTRY": p.NPMRegistry, "CONDA_CHANNEL": p.CondaChannel} {
		if address = cmp.Or(address, os.Getenv(name)); address != "" {
			indexes[name] = address
		}
	}
	return indexes
}

func (s *Settings) checkNetwork() error {
	if s.Netguard.Modes == nil {
		s.Netguard.Modes = []job.NetworkMode{job.NetworkFiltered}
	}
	for i, mode := range s.Netguard.Modes {
		mode = job.NetworkMode(strings.ToLower(strings.TrimSpace(string(mode))))
		if s.Netguard.Modes[i] = mode; mode != job.NetworkNone && mode != job.NetworkFiltered && mode != job.NetworkHost {
			return fmt.Errorf("netguard.modes: %.40q is not none, filtered or host", mode)
		}
	}
	for key, entries := range map[string][]string{"code_url.allow": s.CodeURL.Allow, "packages.allow": s.Packages.Allow} {
		if _, err := hostrule.ParseAllow(entries); err != nil {
			return fmt.Errorf("%s: %w", key, err)
		}
	}
	for name, c := range s.Credentials {
		if err := (job.Job{Cmd: ":", Credentials: []string{name}}).Validate(); err != nil {
			return err
		}
		if c.Variable = cmp.Or(c.Variable, strings.ToUpper(strings.ReplaceAll(name, "-", "_"))+"_BASE_URL"); !variableName.MatchString(c.Variable) {
			return fmt.Errorf("credentials.%s.variable: %.40q is not a variable's name", name, c.Variable)
		}
		s.Credentials[name] = c
	}
	if s.Packages.Cache < 1 {
		return errors.New("packages.cache: must be at least 1")
	}
	_, err := s.Guard()
	return err
}

// Guard returns a guard that holds no credentials.
func (s *Settings) Guard() (*netguard.Guard, error) { return s.guard(nil) }

// JobGuard is like Guard, but also loads the credentials that jobs may use.
func (s *Settings) JobGuard() (*netguard.Guard, error) {
	credentials := map[string]netguard.Credential{}
	for name, c := range s.Credentials {
		var err error
		if credentials[name], err = c.read(); err != nil {
			return nil, fmt.Errorf("setting credentials.%s: %w", name, err)
		}
	}
	return s.guard(credentials)
}

func (s *Settings) guard(credentials map[string]netguard.Credential) (*netguard.Guard, error) {
	n := s.Netguard
	return netguard.New(netguard.Config{
		Allow: n.Allow, Deny: n.Deny, AllowAddresses: n.AllowAddresses, Hosts: n.Hosts, TLSPorts: n.TLSPorts,
		Proxy: n.Proxy, NoProxy: n.NoProxy, ProxyResolves: n.ProxyResolves, Credentials: credentials,
		Limits: netguard.Limits{Connections: n.Limits.Connections, Rate: n.Limits.Rate, Bytes: int64(n.Limits.Bytes), PerHost: n.Limits.PerHost},
	})
}
