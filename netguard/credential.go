package netguard

import (
	"cmp"
	"crypto/x509"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"
)

// Credential is a header that the guard adds to a job's requests to one upstream.
type Credential struct {
	// URL is the upstream's base, which must be https.
	URL           string
	Header, Value string
	// Tenants may use it. "*" stands for all.
	Tenants []string
	// CA, if set, holds the PEM certificates to trust in place of the host's.
	CA []byte
	// Reload, if set, is asked for the Value at each request. It must be quick. If it fails, so does the request.
	Reload func() (string, error)
	// ReadOnly allows only GET, HEAD and git's fetches.
	ReadOnly bool
	// Repositories, if not empty, allows only git's requests, and only for these paths under URL. They may hold wildcards.
	Repositories []string
}

type credential struct {
	Credential
	base  *url.URL
	roots *x509.CertPool
}

// value returns the header's present value, and its secret part, which lacks a scheme such as Bearer.
func (c Credential) value() (value, token string, err error) {
	if value = c.Value; c.Reload != nil {
		value, err = c.Reload()
	}
	if words := strings.Fields(value); err == nil && len(words) > 0 && httpguts.ValidHeaderFieldValue(value) {
		return value, words[len(words)-1], nil
	}
	return "", "", cmp.Or(err, errors.New("its value must be one line that is not empty"))
}

func (c Credential) prepare() (credential, error) {
	base, err := url.Parse(c.URL)
	_, _, badValue := c.value()
	switch {
	case err != nil || base.Scheme != "https" || base.Hostname() == "" || base.User != nil:
		return credential{}, errors.New("url must start with https://, and hold no user or password")
	case !httpguts.ValidHeaderFieldName(c.Header):
		return credential{}, fmt.Errorf("header %.40q is not a header's name, such as Authorization", c.Header)
	case badValue != nil:
		return credential{}, badValue
	case len(c.Tenants) == 0:
		return credential{}, errors.New(`tenants must list who may use it; "*" stands for all`)
	}
	prepared := credential{Credential: c, base: base}
	if c.CA != nil {
		if prepared.roots = x509.NewCertPool(); !prepared.roots.AppendCertsFromPEM(c.CA) {
			return credential{}, errors.New("its ca holds no PEM certificate")
		}
	}
	return prepared, nil
}

// Permits returns an error if the tenant may not use one of the credentials. The error is the same for another tenant's
// credential and for one that does not exist.
func (g *Guard) Permits(tenant string, credentials []string) error {
	for _, name := range credentials {
		if tenants := g.credentials[name].Tenants; !slices.Contains(tenants, tenant) && !slices.Contains(tenants, "*") {
			return fmt.Errorf("the operator has given the tenant %s no credential %q", tenant, name)
		}
	}
	return nil
}
