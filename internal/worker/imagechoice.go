package worker

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/sandtrail/sandtrail/executor"
	"github.com/sandtrail/sandtrail/internal/lib/glob"
	"github.com/sandtrail/sandtrail/store"
)

// allowsImage matches a name with or without its tag.
func (p Policy) allowsImage(name string) bool {
	untagged := name
	if colon := strings.LastIndex(name, ":"); colon > strings.LastIndex(name, "/") && !strings.Contains(name, "@") {
		untagged = name[:colon]
	}
	return slices.ContainsFunc(p.Images, func(pattern string) bool {
		return glob.Match(pattern, name) || glob.Match(pattern, untagged)
	})
}

// isOwnImage reports whether a name is among those of Sandtrail's recipes, which no other registry may stand in for.
func isOwnImage(name string) bool { return strings.HasPrefix(name, "sandtrail/") }

// chooseImage admits a job with the image that the job names, or its runtime's, or one baked with its packages.
func (w *Worker) chooseImage(ctx context.Context, b *backend, rt executor.Runtime, needs store.Requirements) store.Admission {
	name := cmp.Or(needs.ImageDigest, needs.Image, rt.Image)
	digest, err := b.images.resolve(ctx, name)
	missing := errors.Is(err, executor.ErrNoImage)
	if name == rt.Image && (err == nil || missing) {
		if err := w.builds.request(ctx, name, missing); err != nil {
			return pass("%v", err)
		}
	}
	if missing && name == needs.ImageDigest {
		if admission, pulling := w.pullForRerun(ctx, name); pulling {
			return admission
		}
	} else if err == nil && name == needs.Image && w.Images != nil {
		// By its digest, a job could name an image that was built for another tenant.
		_, err = w.Images.Named(ctx, digest)
		missing = errors.Is(err, executor.ErrNoImage)
	}
	switch {
	case missing && name == rt.Image && rt.Optional:
		return pass("it lacks the image %s; `worker images build %s` makes it", name, needs.Runtime)
	case missing:
		return pass("it lacks the image %s; `worker images build` makes the standard ones", name)
	case err != nil:
		return pass("%v", err)
	}
	w.mu.Lock()
	_, seen := w.admittedImages[digest]
	w.mu.Unlock()
	if seen && len(needs.Packages) == 0 {
		return store.Admission{Answer: store.Run, ImageDigest: digest}
	}

	baked, err := b.Images(ctx)
	if err != nil {
		return pass("%v", err)
	}
	chosen := executor.Image{Digest: digest}
	if at := slices.IndexFunc(baked, func(i executor.Image) bool { return i.Digest == digest }); at >= 0 {
		chosen = baked[at]
	}
	if !hasPackages(chosen, needs.Packages) {
		baked = slices.DeleteFunc(baked, func(i executor.Image) bool {
			return name != rt.Image || i.Runtime != cmp.Or(rt.Extends, needs.Runtime) && i.Runtime != needs.Runtime || len(i.Names) == 0 || !hasPackages(i, needs.Packages)
		})
		if len(baked) > 0 {
			// The one that adds least to what the job asked for.
			chosen = slices.MinFunc(baked, func(a, b executor.Image) int {
				return cmp.Or(cmp.Compare(len(a.Setup), len(b.Setup)), cmp.Compare(len(a.Packages), len(b.Packages)))
			})
		} else if rt.OnDemand.Script == "" || !w.Policy.Network.OnDemand {
			return reject("no image for the job holds its packages; `worker images build %s --tag NAME --package %s` makes one",
				needs.Runtime, strings.Join(needs.Packages, " --package "))
		}
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.admittedImages[chosen.Digest] = chosen
	return store.Admission{Answer: store.Run, ImageDigest: chosen.Digest}
}

// hasPackages reports whether an image has all of the packages. A name without a version matches any version.
func hasPackages(image executor.Image, packages []string) bool {
	for _, wanted := range packages {
		if !slices.ContainsFunc(image.Packages, func(has string) bool {
			version, same := strings.CutPrefix(strings.ToLower(has), strings.ToLower(wanted))
			return same && (version == "" || strings.ContainsAny(version[:1], "=<>!~@["))
		}) {
			return false
		}
	}
	return true
}

func (w *Worker) imageOf(digest string) executor.Image {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.admittedImages[digest]
}
