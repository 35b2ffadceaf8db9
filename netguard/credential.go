package netguard

import (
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
}

type credential struct {
	Credential
	base  *url.URL
	roots *x509.CertPool
	// token is the secret part of Value, without a scheme such as Bearer.
	token []byte
}

func (c Credential) prepare() (credential, error) {
	base, err := url.Parse(c.URL)
	words := strings.Fields(c.Value)
	switch {
	case err != nil || base.Scheme != "https" || base.Hostname() == "" || base.User != nil:
		return credential{}, errors.New("url must start with https://, and hold no user or password")
	case !httpguts.ValidHeaderFieldName(c.Header):
		return credential{}, fmt.Errorf("header %.40q is not a header's name, such as Authorization", c.Header)
	case len(words) == 0 || !httpguts.ValidHeaderFieldValue(c.Value):
		return credential{}, errors.New("its value must be one line that is not empty")
	case len(c.Tenants) == 0:
		return credential{}, errors.New(`tenants must list who may use it; "*" stands for all`)
	}
	prepared := credential{Credential: c, base: base, token: []byte(words[len(words)-1])}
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
