package settings

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/sandtrail/sandtrail/job"
)

var (
	previewPattern = regexp.MustCompile(`^https?://\*(\.[a-z0-9-]+)+(:\d+)?$`)
	// originPattern matches what a browser sends as Origin. A browser leaves out a default port.
	originPattern = regexp.MustCompile(`^[a-z][a-z0-9+.-]*://([a-z0-9_.-]+|\[[0-9a-f:]+\])(:\d+)?$`)
	hostPattern   = regexp.MustCompile(`^[a-z0-9_-]+(\.[a-z0-9_-]+)*$`)
	defaultPort   = regexp.MustCompile(`^(http://.*:80|https://.*:443)$`)
)

const minWebhookKey = 32

// API holds the settings of `worker api`. Its limits hold for each replica.
type API struct {
	// Listen is empty for the default address, which is on loopback.
	Listen  string `json:"listen"`
	TLSCert string `json:"tls_cert"`
	TLSKey  string `json:"tls_key"`
	// Hosts, if not empty, are the only names to which the API answers, besides addresses and localhost.
	Hosts []string `json:"hosts"`
	// PreviewURL is the origin of previews, with * for a token. It defaults to names under localhost, at the API's port.
	PreviewURL string `json:"preview_url"`
	// MaxBody bounds one job's JSON, which is held in memory, and MaxBatch a batch's, which is held on disk.
	MaxBody  job.Size `json:"max_body"`
	MaxBatch job.Size `json:"max_batch"`
	// Rate is the requests that a key may make each second.
	Rate          int `json:"rate"`
	Streams       int `json:"streams"`
	StreamsPerKey int `json:"streams_per_key"`
	// WebhookRetries is the pauses between the tries of a webhook.
	WebhookRetries []job.Duration `json:"webhook_retries"`
	// WebhookKeys encrypt the secrets that sign webhooks. The first is the current one.
	WebhookKeys []string `json:"webhook_keys"`
	// CORSOrigins lists the origins whose pages may call the API from a browser. "*" stands for all.
	CORSOrigins []string `json:"cors_origins"`
	// Judge0Languages adds language ids to Judge0's routes, or replaces built-in ones. The API checks their runtimes when
	// it starts.
	Judge0Languages map[int]Judge0Language `json:"judge0_languages"`
	SSO             SSO                    `json:"sso"`
}

// Judge0Language is what one of Judge0's language ids stands for.
type Judge0Language struct {
	Runtime string `json:"runtime"`
	// Name is what clients show. It defaults to the runtime's.
	Name string `json:"name"`
}

func (a *API) defaults() {
	a.MaxBody, a.MaxBatch = 512*job.MiB, 4*job.GiB
	a.Rate, a.Streams, a.StreamsPerKey = 1000, 5000, 2000
	a.SSO.defaults()
}

func (a *API) check() error {
	if a.WebhookRetries == nil {
		for _, pause := range []time.Duration{5 * time.Second, time.Minute, 5 * time.Minute, 30 * time.Minute, 2 * time.Hour, 8 * time.Hour, 14 * time.Hour} {
			a.WebhookRetries = append(a.WebhookRetries, job.Duration(pause))
		}
	}
	for i, origin := range a.CORSOrigins {
		if origin != "*" && (!originPattern.MatchString(origin) || defaultPort.MatchString(origin)) {
			return fmt.Errorf("api.cors_origins[%d]: %.100q must be * or like https://ide.example.com, in lower case, with no path or default port", i, origin)
		}
	}
	for i, host := range a.Hosts {
		if a.Hosts[i] = strings.ToLower(strings.TrimSpace(host)); !hostPattern.MatchString(a.Hosts[i]) {
			return fmt.Errorf("api.hosts[%d]: %.100q must be a name such as sandtrail.example.com, with no scheme, port or wildcard", i, host)
		}
	}
	for i, key := range a.WebhookKeys {
		if a.WebhookKeys[i] = strings.TrimSpace(key); len(a.WebhookKeys[i]) < minWebhookKey {
			return fmt.Errorf("api.webhook_keys[%d]: must be at least %d random characters, such as `openssl rand -hex 32` prints", i, minWebhookKey)
		}
	}
	for id := range a.Judge0Languages {
		if id < 1 {
			return fmt.Errorf("api.judge0_languages.%d: an id must be above zero", id)
		}
	}
	switch {
	case (a.TLSCert == "") != (a.TLSKey == ""):
		return errors.New("api.tls_cert: give it together with api.tls_key")
	case a.PreviewURL != "" && !previewPattern.MatchString(a.PreviewURL):
		return errors.New("api.preview_url: must be like https://*.preview.example.com, in lower case, with perhaps a port and with no path")
	case a.Rate < 1:
		return errors.New("api.rate: must be above zero")
	case a.Streams < 1 || a.StreamsPerKey < 1:
		return errors.New("api.streams: it and api.streams_per_key must be above zero")
	}
	return a.SSO.check()
}
