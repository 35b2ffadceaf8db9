package e2b

import (
	"context"
	"encoding/json"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/sandtrail/sandtrail/internal/lib/hostrule"
	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/store"
)

// allTraffic is the entry of denyOut that leaves only what allowOut names.
const allTraffic = "0.0.0.0/0"

// networkConfig is E2B's description of a sandbox's network.
type networkConfig struct {
	AllowPublicTraffic *bool    `json:"allowPublicTraffic,omitempty"`
	AllowOut           []string `json:"allowOut,omitempty"`
	DenyOut            []string `json:"denyOut,omitempty"`
	MaskRequestHost    string   `json:"maskRequestHost,omitempty"`
	// Rules is refused, unless it is empty.
	Rules json.RawMessage `json:"rules,omitempty"`
}

func networkOf(sandbox store.Sandbox) (network networkConfig) {
	_ = json.Unmarshal(sandbox.Settings.Network, &network) // It was encoded from one.
	return network
}

// translate returns the workspace's network. In E2B's, all is allowed that is not denied, and allowOut wins over denyOut.
func (n networkConfig) translate(internet *bool) (job.Network, error) {
	isAddress := func(entry string) bool { _, err := hostrule.ParseRange(entry); return err == nil }
	closed := slices.Contains(n.DenyOut, allTraffic) || internet != nil && !*internet
	switch {
	case isGiven(n.Rules):
		return job.Network{}, unsupported("network.rules", "an operator's credential can add a key to a job's requests")
	case !httpguts.ValidHostHeader(strings.ReplaceAll(n.MaskRequestHost, "${PORT}", "1")):
		return job.Network{}, invalid("network.maskRequestHost: %.100q is not a host", n.MaskRequestHost)
	case slices.ContainsFunc(n.AllowOut, isAddress):
		return job.Network{}, unsupported("addresses in network.allowOut", "a sandbox reaches hosts only by name")
	case closed && len(n.AllowOut) == 0:
		return job.Network{Mode: job.NetworkNone}, nil
	case closed:
		return job.Network{Mode: job.NetworkFiltered, Allow: n.AllowOut}, nil
	case len(n.AllowOut) > 0 && len(n.DenyOut) > 0:
		return job.Network{}, unsupported("network.allowOut as an exception to a part of the internet", "put "+allTraffic+" in denyOut, or leave allowOut out")
	}
	return job.Network{Mode: job.NetworkFiltered, Allow: append([]string{"*"}, n.AllowOut...), Deny: n.DenyOut}, nil
}

func updateNetwork(context.Context, *call) error {
	return unsupported("updating a sandbox's network", "take a snapshot, and create a sandbox from it with the new network")
}
