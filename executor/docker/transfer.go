package docker

import (
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"
	"time"

	cerrdefs "github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/filters"
	"github.com/docker/docker/api/types/image"
	"github.com/docker/docker/api/types/registry"
	"github.com/docker/docker/client"
	"github.com/docker/docker/pkg/jsonmessage"

	"github.com/sandtrail/sandtrail/executor"
)

// CacheLabel is on the images that were built or pulled for a repository. Images leaves them out, since whoever made one
// chose its other labels.
const CacheLabel = "sandtrail.cache"

// ImageConfig is what the engine knows of an image.
type ImageConfig struct {
	Digest string
	Names  []string
	// Layers has the digest of each one's uncompressed archive.
	Layers           []string
	Env              []string
	User, WorkingDir string
	Shell, OnBuild   []string
	Labels           map[string]string
	Bytes            int64
	// Tagged is when it was last given a name.
	Created, Tagged time.Time
}

// Inspect returns executor.ErrNoImage for an image that the engine lacks.
func (b *Backend) Inspect(ctx context.Context, name string) (ImageConfig, error) {
	found, err := b.inspect(ctx, name)
	digest := found.ID
	// An image that is asked for by the engine's id keeps it, since earlier versions put that on the record.
	if err == nil && name != found.ID {
		digest, err = b.digestOf(ctx, found.ID)
	}
	if cerrdefs.IsNotFound(err) || cerrdefs.IsInvalidArgument(err) {
		return ImageConfig{}, executor.ErrNoImage
	} else if err != nil {
		return ImageConfig{}, fmt.Errorf("look up image %s: %w", name, err)
	}
	c := ImageConfig{Digest: digest, Names: found.RepoTags, Layers: found.RootFS.Layers, Bytes: found.Size, Tagged: found.Metadata.LastTagTime}
	if c.Created, _ = time.Parse(time.RFC3339Nano, found.Created); found.Config != nil {
		own := found.Config
		c.Env, c.User, c.WorkingDir, c.Shell, c.OnBuild, c.Labels = own.Env, own.User, own.WorkingDir, own.Shell, own.OnBuild, own.Labels
	}
	return c, nil
}

func (b *Backend) inspect(ctx context.Context, name string) (image.InspectResponse, error) {
	name, err := b.reference(ctx, name)
	if err != nil {
		return image.InspectResponse{}, err
	}
	return b.engine.ImageInspect(ctx, name)
}

// Tagged returns the digests of the images that have a name in a repository.
func (b *Backend) Tagged(ctx context.Context, repository string) (digests []string, err error) {
	listed, err := b.engine.ImageList(ctx, image.ListOptions{Filters: filters.NewArgs(filters.Arg("reference", repository))})
	for _, found := range listed {
		if digest, err := b.digestOf(ctx, found.ID); err == nil {
			digests = append(digests, digest)
		} else if !cerrdefs.IsNotFound(err) {
			return nil, err
		}
	}
	return digests, err
}

// Tag gives an image a further name.
func (b *Backend) Tag(ctx context.Context, digest, name string) error {
	source, err := b.reference(ctx, digest)
	if err != nil {
		return err
	}
	return b.engine.ImageTag(ctx, source, name)
}

// Load adds the images of an archive in the format of `docker save`. It may leave out the layers that the engine has.
func (b *Backend) Load(ctx context.Context, archive io.Reader) error {
	response, err := b.engine.ImageLoad(ctx, archive, client.ImageLoadWithQuiet(true))
	return follow(response.Body, err)
}

// Login is an account at a registry. The zero value is anonymous.
type Login struct{ Username, Password, IdentityToken string }

func (l Login) encoded() string {
	text, _ := registry.EncodeAuthConfig(registry.AuthConfig{Username: l.Username, Password: l.Password, IdentityToken: l.IdentityToken})
	return text // Three strings can be encoded.
}

// pushedPattern matches the last message of a push, which is the only place where both image stores name the manifest.
var pushedPattern = regexp.MustCompile(`digest: (sha256:[0-9a-f]{64}) size: `)

// Push sends a named image to its registry, and returns the digest of its manifest.
func (b *Backend) Push(ctx context.Context, name string, login Login) (string, error) {
	body, err := b.engine.ImagePush(ctx, name, image.PushOptions{RegistryAuth: login.encoded()})
	if err != nil {
		return "", err
	}
	defer body.Close()
	var said strings.Builder
	if err := jsonmessage.DisplayJSONMessagesStream(body, &said, 0, false, nil); err != nil {
		return "", err
	} else if found := pushedPattern.FindStringSubmatch(said.String()); found != nil {
		return found[1], nil
	}
	return "", errors.New("the engine did not name the manifest")
}

// PullAs is Pull with an account.
func (b *Backend) PullAs(ctx context.Context, name string, login Login) error {
	return follow(b.engine.ImagePull(ctx, name, image.PullOptions{RegistryAuth: login.encoded()}))
}
