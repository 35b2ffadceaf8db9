package netguard

import (
	"fmt"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/sandtrail/sandtrail/internal/lib/hostrule"
)

// Repository is a git repository that a job reaches through a broker. Without a credential, it can only fetch.
type Repository struct {
	// Name is the broker's, and must differ from those of credentials.
	Name, URL, Credential string
	// Submodules, with a credential, has the broker stand for the credential's whole URL, and only fetch. The repositories
	// that the credential is not for are asked without it.
	Submodules bool
}

// The two halves of git's HTTP protocol.
const (
	fetchService = "git-upload-pack"
	pushService  = "git-receive-pack"
)

// parseGitRequest returns the path of the repository and the service that a request of git's asks for. For any other
// request, the service is empty.
func parseGitRequest(r *http.Request) (repository, service string) {
	if strings.ContainsAny(r.URL.Path, `%;\`) || r.URL.RawPath != "" { // An upstream could read such a path in another way.
		return "", ""
	}
	for _, service := range []string{fetchService, pushService} {
		if repository, found := strings.CutSuffix(r.URL.Path, "/info/refs"); found && r.Method == http.MethodGet && r.URL.RawQuery == "service="+service {
			return repository, service
		} else if repository, found := strings.CutSuffix(r.URL.Path, "/"+service); found && r.Method == http.MethodPost && r.URL.RawQuery == "" {
			return repository, service
		}
	}
	return "", ""
}

// decideScope returns the reason that a request is outside what the credential is for, or "". named is nil unless the
// request is for a Repository. public says that it may go on, but without the credential.
func (c Credential) decideScope(r *http.Request, named *Repository) (reason string, public bool) {
	repository, service := parseGitRequest(r)
	reads := service == fetchService || service == "" && (r.Method == http.MethodGet || r.Method == http.MethodHead)
	switch {
	case named != nil && (service == "" || !named.Submodules && strings.Trim(repository, "/") != ""):
		return "only git's fetches and pushes can reach a job's repository", false
	case named != nil && named.Credential == "" && !reads:
		return "a push needs a credential", false
	case c.ReadOnly && !reads:
		return "the credential is read-only", false
	case len(c.Repositories) > 0 && service == "":
		return "the credential is only for git's fetches and pushes", false
	case !c.covers(repository) && named == nil:
		return fmt.Sprintf("the credential is not for the repository %.200q", strings.Trim(repository, "/")), false
	}
	return "", named != nil && (named.Credential == "" || !c.covers(repository))
}

// covers reports whether the credential is for the repository at a path under its URL.
func (c Credential) covers(repository string) bool {
	bare := func(name string) string { return strings.TrimSuffix(strings.Trim(name, "/"), ".git") }
	return len(c.Repositories) == 0 || slices.ContainsFunc(c.Repositories, func(pattern string) bool {
		matches, _ := path.Match(bare(pattern), bare(repository))
		return matches
	})
}

// CredentialURL returns the base of a credential's upstream.
func (g *Guard) CredentialURL(name string) string { return g.credentials[name].URL }

// forRepository returns the credential, or a stand-in for none, narrowed to one repository.
func (g *Guard) forRepository(tenant string, r Repository) (credential, error) {
	address, err := url.Parse(r.URL)
	if err != nil || r.Credential == "" {
		return credential{base: address}, err
	} else if err := g.Permits(tenant, []string{r.Credential}); err != nil {
		return credential{}, err
	}
	c := g.credentials[r.Credential]
	below, inside := strings.CutPrefix(path.Clean(address.Path), strings.TrimSuffix(c.base.Path, "/")+"/")
	if !inside || address.Scheme != c.base.Scheme || !strings.EqualFold(HostPort(address), HostPort(c.base)) || !c.covers(below) ||
		strings.ContainsAny(address.EscapedPath(), `%;\`) {
		return credential{}, fmt.Errorf("the credential %q is not for the repository %s", r.Credential, r.URL)
	}
	if r.Submodules {
		c.ReadOnly = true
	} else {
		c.base, c.Repositories = address, nil
	}
	return c, nil
}

func (eg *Egress) addRepository(tenant string, r Repository) error {
	c, err := eg.session.guard.forRepository(tenant, r)
	if err != nil {
		return err
	}
	p := eg.policy
	if p.anyName, p.setting = r.Credential != "", "repos"; !p.anyName {
		r.Submodules = false
		if p.allow, err = hostrule.ParseAllow([]string{HostPort(c.base)}); err != nil {
			return fmt.Errorf("the host of %s: %w", r.URL, err)
		}
	}
	eg.brokers[r.Name] = (&broker{egress: eg, name: r.Credential, credential: c, repository: &r}).start(p)
	return nil
}

// Transport returns one whose connections are checked and reported. If repository names one of the Egress's, a request's
// path is taken as relative to that, and it carries the repository's credential.
func (eg *Egress) Transport(repository string) http.RoundTripper {
	if b := eg.brokers[repository]; b != nil && b.repository != nil {
		return brokerTransport{b}
	}
	transport := eg.transport(eg.policy, "")
	transport.MaxResponseHeaderBytes = 64 << 10
	return transport
}

type brokerTransport struct{ *broker }

func (b brokerTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	address, err := url.Parse(b.repository.URL)
	if err == nil && b.name != "" {
		_, err = b.authorize(r)
	}
	if err != nil {
		return nil, err
	}
	r.URL, r.Host = address.JoinPath(r.URL.Path), ""
	return b.transport.RoundTrip(r)
}
