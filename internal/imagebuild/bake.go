package imagebuild

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/sandtrail/sandtrail/executor"
	"github.com/sandtrail/sandtrail/executor/docker"
)

// hostCA names the host's trusted certificates in every build's context, since a company's package
// index or proxy may have a certificate that only its own hosts trust.
const hostCA = "host-ca.pem"

const bakeRecipe = `ARG BASE
FROM $BASE
ARG PIP_INDEX_URL
ARG NPM_CONFIG_REGISTRY
COPY host-ca.pem script.sh /build/
RUN %s
`

// Bake describes an image to build on top of a runtime's image.
type Bake struct {
	Tag     string
	Runtime executor.Runtime
	// Contents' Runtime, Packages and Setup are recorded in the image. Its Setup runs before each job.
	Contents executor.Image
	// Script runs once, as root, after the packages are installed.
	Script string
}

// Bake builds an image with packages and a script baked in.
func (b Builder) Bake(ctx context.Context, bake Bake) error {
	const steps = `set -e; export DEBIAN_FRONTEND=noninteractive PIP_CERT=/build/host-ca.pem NODE_EXTRA_CA_CERTS=/build/host-ca.pem DENO_CERT=/build/host-ca.pem
cd /; "$@"; bash -e /build/script.sh; rm -rf /build /root/.cache /root/.npm /root/.bun`
	argv := []string{"bash", "-c", steps, "bake"}
	if len(bake.Contents.Packages) > 0 {
		if len(bake.Runtime.Install) == 0 {
			return fmt.Errorf("the runtime %s has no install command", bake.Contents.Runtime)
		}
		argv = slices.Concat(argv, bake.Runtime.Install, bake.Contents.Packages)
	}
	run, err := json.Marshal(argv)
	if err != nil {
		return err
	}
	base, err := b.Engine.Resolve(ctx, bake.Runtime.Image)
	if errors.Is(err, executor.ErrNoImage) {
		return fmt.Errorf("the image %s is missing; `worker images build %s` makes it", bake.Runtime.Image, bake.Contents.Runtime)
	} else if err != nil {
		return err
	}
	files := map[string][]byte{"Dockerfile": fmt.Appendf(nil, bakeRecipe, run), "script.sh": []byte(bake.Script)}
	return b.build(ctx, docker.Build{Tag: bake.Tag, Files: files, Labels: docker.ContentLabels(bake.Contents)}, base)
}

// HostCertificates returns what this host trusts, as PEM.
func HostCertificates() []byte {
	pem, _ := os.ReadFile(cmp.Or(os.Getenv("SSL_CERT_FILE"), "/etc/ssl/certs/ca-certificates.crt"))
	return pem
}
