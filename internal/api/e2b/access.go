package e2b

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/sandtrail/sandtrail/store"
)

// The ports of E2B's own agent and code interpreter, for which the API stands in.
const (
	envdPort        = "49983"
	interpreterPort = "49999"
)

const (
	idPrefix      = "e2b"
	trafficHeader = "E2b-Traffic-Access-Token"
)

var (
	sandboxID = regexp.MustCompile(`^` + idPrefix + `[a-z2-7]{26}$`)
	hostLabel = regexp.MustCompile(`^(\d{1,5})-(` + idPrefix + `[a-z2-7]{26})$`)
)

// errGone is the answer to a call inside a sandbox. E2B's clients look for its status, and for "was not found".
var errGone = refuse(http.StatusBadGateway,
	"The sandbox was not found: it is paused, or the sandbox was killed or reached its end of life, or the token is not its own")

// Target is a port of a sandbox. The zero value is none.
type Target struct {
	Sandbox string
	Port    uint16
}

// ParseHost reads the first label of a host, PORT-ID.
func ParseHost(label string) (target Target, ok bool) {
	parts := hostLabel.FindStringSubmatch(label)
	if parts == nil {
		return Target{}, false
	}
	port, err := strconv.ParseUint(parts[1], 10, 16)
	return Target{parts[2], uint16(port)}, err == nil && port > 0
}

// IsServedByAPI reports whether the port is one of E2B's own, and not of a program in the sandbox.
func (t Target) IsServedByAPI() bool { return isOwnPort(strconv.Itoa(int(t.Port))) }

func isOwnPort(port string) bool { return port == envdPort || port == interpreterPort }

// IsSigned reports whether a request is for a signed URL, whose check costs more than that of a token.
func IsSigned(r *http.Request) bool { return r.URL.Path == "/files" && r.URL.Query().Has("signature") }

// Authorize returns the sandbox of a call inside one, and the key that the call's token or signature stands for. id
// is the sandbox that the host names, if it names one.
func (s *Server) Authorize(r *http.Request, id string) (grant store.SandboxGrant, err error) {
	id = cmp.Or(id, r.Header.Get("E2b-Sandbox-Id"))
	token := r.Header.Get("X-Access-Token")
	switch port := r.Header.Get("E2b-Sandbox-Port"); {
	case IsSigned(r):
		return s.authorizeSigned(r)
	case port != "" && !isOwnPort(port):
		return grant, unsupported("E2b-Sandbox-Port for a program's port", "use the host that get_host returns")
	case id == "":
		return grant, refuse(http.StatusUnauthorized, "send the headers E2b-Sandbox-Id and X-Access-Token")
	case !sandboxID.MatchString(id):
		return grant, errGone
	case token == "" && strings.HasPrefix(r.URL.Path, "/contexts"): // The code interpreter's clients send only this one there.
		grant, err = s.Store.SandboxByToken(r.Context(), id, store.TrafficToken, r.Header.Get(trafficHeader))
	default:
		grant, err = s.Store.SandboxByToken(r.Context(), id, store.AccessToken, token)
	}
	if errors.Is(err, store.ErrNoSandbox) {
		err = errGone
	}
	return grant, err
}

// authorizeSigned checks a signature, which is the SHA-256 of PATH:OPERATION:USER:TOKEN, and of :EXPIRY if there is one.
func (s *Server) authorizeSigned(r *http.Request) (grant store.SandboxGrant, err error) {
	query, operation, after := r.URL.Query(), "write", ""
	if r.Method != http.MethodPost {
		operation = "read"
	}
	if text := query.Get("signature_expiration"); text != "" {
		if expiry, err := strconv.ParseInt(text, 10, 64); err != nil || expiry < time.Now().Unix() {
			return grant, refuse(http.StatusUnauthorized, "signature is already expired")
		}
		after = ":" + text
	}
	// A user with a colon could pass one operation's signature off as another's.
	if err := checkUser(r); err != nil {
		return grant, err
	}
	signature, _ := base64.RawStdEncoding.DecodeString(strings.TrimPrefix(query.Get("signature"), "v1_")) // A part of one matches nothing.
	grant, err = s.Store.SandboxBySignature(r.Context(), query.Get("path")+":"+operation+":"+query.Get("username")+":", after, signature)
	if errors.Is(err, store.ErrNoSandbox) {
		err = refuse(http.StatusUnauthorized, "the signature is not that of a running sandbox")
	}
	return grant, err
}

func checkUser(r *http.Request) error {
	named, _, _ := r.BasicAuth()
	for _, user := range append(r.URL.Query()["username"], named) {
		if user != "" && user != userName {
			return unsupported("the user "+strconv.Quote(user), "a sandbox has only the user named "+userName+", who has no privileges")
		}
	}
	return nil
}

// Port is a sandbox's port that a request may reach.
type Port struct {
	Tenant string
	// Host, if set, replaces that of the request.
	Host string
	// KeyDigest is set if the port is private. That key must be active.
	KeyDigest []byte
}

// AuthorizePort decides on a request to a program's port. It removes the sandbox's token from the request.
func (s *Server) AuthorizePort(ctx context.Context, r *http.Request, target Target) (port Port, sandbox store.Sandbox, err error) {
	token := r.Header.Get(trafficHeader)
	r.Header.Del(trafficHeader)
	if sandbox, err = s.Store.Sandbox(ctx, target.Sandbox); errors.Is(err, store.ErrNoSandbox) {
		return port, sandbox, errGone
	} else if err != nil {
		return port, sandbox, err
	}
	network := networkOf(sandbox)
	port = Port{Tenant: sandbox.Tenant, Host: strings.ReplaceAll(network.MaskRequestHost, "${PORT}", strconv.Itoa(int(target.Port)))}
	if network.AllowPublicTraffic == nil || *network.AllowPublicTraffic {
		return port, sandbox, nil
	}
	grant, err := s.Store.SandboxByToken(ctx, target.Sandbox, store.TrafficToken, token)
	if port.KeyDigest = grant.KeyDigest; errors.Is(err, store.ErrNoSandbox) {
		err = refuse(http.StatusForbidden, "this sandbox's ports need its token in the header %s", trafficHeader)
	}
	return port, sandbox, err
}
