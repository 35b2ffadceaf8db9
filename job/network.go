package job

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"

	"github.com/sandtrail/sandtrail/internal/lib/hostrule"
)

const (
	maxRules       = 256
	maxCredentials = 16
	maxURL         = 4 * KiB
)

var credentialName = regexp.MustCompile(`^[a-z][a-z0-9_-]{0,62}$`)

// NetworkMode says what a job can reach.
type NetworkMode string

// The modes. NetworkHost is the worker's own network, unfiltered, and only where the operator allows it.
const (
	NetworkNone     NetworkMode = "none"
	NetworkFiltered NetworkMode = "filtered"
	NetworkHost     NetworkMode = "host"
)

// Network says what a job may connect to. The zero value allows nothing.
type Network struct {
	Mode NetworkMode `json:"mode,omitempty"`
	// Allow and Deny go with NetworkFiltered. An entry is a name, *.suffix or *, with an optional :port; without
	// one, Allow means 80 and 443 and Deny means all. Deny also takes CIDRs, and wins.
	Allow []string `json:"allow,omitempty"`
	Deny  []string `json:"deny,omitempty"`
}

// Open reports whether the job asks for any network.
func (n Network) Open() bool { return n.Mode != "" && n.Mode != NetworkNone }

func (n Network) validate() error {
	switch {
	case n.Mode == NetworkFiltered && len(n.Allow) == 0:
		return invalid("network.allow", "must name at least one host when the mode is filtered")
	case n.Mode != NetworkFiltered && len(n.Allow)+len(n.Deny) > 0:
		return invalid("network.mode", "must be filtered to go with allow or deny")
	case len(n.Allow)+len(n.Deny) > maxRules:
		return invalid("network", "there are %d entries; the limit is %d", len(n.Allow)+len(n.Deny), maxRules)
	}
	field := "network.allow"
	_, err := hostrule.ParseAllow(n.Allow)
	if err == nil {
		field = "network.deny"
		_, err = hostrule.ParseDeny(n.Deny)
	}
	if bad, ok := errors.AsType[*hostrule.Error](err); ok {
		return invalid(fmt.Sprintf("%s[%d]", field, bad.Index), "%s", bad.Reason)
	}
	return nil
}

func (j Job) validateNetwork() error {
	if err := cmp.Or(oneOf("network.mode", j.Network.Mode, NetworkNone, NetworkFiltered, NetworkHost), j.Network.validate()); err != nil {
		return err
	}
	if len(j.Credentials) > maxCredentials {
		return invalid("credentials", "there are %d; the limit is %d", len(j.Credentials), maxCredentials)
	}
	for i, name := range j.Credentials {
		if field := fmt.Sprintf("credentials[%d]", i); !credentialName.MatchString(name) {
			return invalid(field, "%.20q is not a credential's name: lower-case letters, digits, dashes and underscores", name)
		} else if slices.Index(j.Credentials, name) < i {
			return invalid(field, "%q is given twice", name)
		}
	}
	switch {
	case j.Network.Mode == NetworkHost && len(j.AllCredentials()) > 0:
		return invalid("credentials", "cannot go with the host's network, where any local program could use them")
	case j.Runtime == "agent" && j.Cmd == "" && !j.Network.Open() && len(j.Credentials) == 0:
		return invalid("credentials", "an agent must reach its model: name a credential, or give network.allow the model's host")
	}
	return cmp.Or(validateURL("code_url", j.CodeURL), validateURL("webhook", j.Webhook))
}

func validateURL(field, text string) error {
	if err := validateText(field, text, maxURL); err != nil || text == "" {
		return err
	}
	switch parsed, err := url.Parse(text); {
	case err != nil || (parsed.Scheme != "https" && parsed.Scheme != "http") || parsed.Hostname() == "":
		return invalid(field, "must be a URL that starts with https:// or http://")
	case parsed.User != nil:
		return invalid(field, "must not hold a user or password, since it is stored")
	}
	return nil
}
