package docker

import (
	"cmp"
	"crypto/tls"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"

	"github.com/docker/cli/cli/config"
	"github.com/docker/cli/cli/connhelper"
	dockercontext "github.com/docker/cli/cli/context"
	"github.com/docker/cli/cli/context/store"
	"github.com/docker/docker/client"
	"github.com/docker/go-connections/tlsconfig"
	"go.opentelemetry.io/otel/trace/noop"
)

// contextEndpoint is the name of the engine among a context's endpoints.
const contextEndpoint = "docker"

// connect returns a client of the engine that the command docker would use, and the engine's address for messages.
func connect() (_ *client.Client, address string, err error) {
	source, options := "the DOCKER_* variables", []client.Opt{client.FromEnv}
	var origin string
	if address = os.Getenv(client.EnvOverrideHost); address == "" {
		if name := currentContext(); name != "" && name != "default" {
			source = fmt.Sprintf("the Docker context %q (`docker context ls` lists them, and DOCKER_HOST replaces it)", name)
			origin = fmt.Sprintf(" (of the context %q; `docker context use` picks another)", name)
			address, options, err = contextOptions(name)
		}
	}
	if err == nil && strings.HasPrefix(address, "ssh://") {
		var ssh *connhelper.ConnectionHelper
		if ssh, err = connhelper.GetConnectionHelper(address); err == nil {
			options = []client.Opt{client.WithHTTPClient(&http.Client{Transport: &http.Transport{DialContext: ssh.Dialer}}),
				client.WithHost(ssh.Host), client.WithDialContext(ssh.Dialer)}
		}
	}
	var engine *client.Client
	if err == nil {
		engine, err = client.NewClientWithOpts(append(options, client.WithAPIVersionNegotiation(), client.WithTraceProvider(noop.NewTracerProvider()))...)
	}
	if err != nil {
		return nil, "", fmt.Errorf("read %s: %w", source, err)
	}
	return engine, cmp.Or(address, engine.DaemonHost()) + origin, nil
}

func currentContext() string {
	if name := os.Getenv("DOCKER_CONTEXT"); name != "" {
		return name
	}
	return config.LoadDefaultConfigFile(os.Stderr).CurrentContext
}

func contextOptions(name string) (address string, _ []client.Opt, err error) {
	contexts := store.New(config.ContextStoreDir(),
		store.NewConfig(nil, store.EndpointTypeGetter(contextEndpoint, func() any { return new(dockercontext.EndpointMetaBase) })))
	found, err := contexts.GetMetadata(name)
	if err != nil {
		return "", nil, err
	}
	endpoint, _ := found.Endpoints[contextEndpoint].(dockercontext.EndpointMetaBase)
	files, err := contexts.ListTLSFiles(name)
	if err != nil {
		return "", nil, err
	}
	var secure *tls.Config
	if own := files[contextEndpoint]; len(own) > 0 || endpoint.SkipTLSVerify {
		paths := map[string]string{}
		for _, file := range own {
			paths[file] = filepath.Join(contexts.GetStorageInfo(name).TLSPath, contextEndpoint, file)
		}
		secure, err = tlsconfig.Client(tlsconfig.Options{
			CAFile: paths["ca.pem"], CertFile: paths["cert.pem"], KeyFile: paths["key.pem"], ExclusiveRootPools: true, InsecureSkipVerify: endpoint.SkipTLSVerify,
		})
	}
	return endpoint.Host, []client.Opt{
		client.WithHTTPClient(&http.Client{Transport: &http.Transport{TLSClientConfig: secure}, CheckRedirect: client.CheckRedirect}),
		client.WithHost(endpoint.Host), client.WithVersionFromEnv(),
	}, err
}
