package imagebuild

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"time"
)

const (
	suite        = "trixie"
	bootstrapped = prefix + "debian:" + suite
	pullTimeout  = 3 * time.Minute
)

// ensureDebian returns the name of a Debian image on the engine: the official one if it can be had, or else
// one made from Debian's packages, for hosts that reach a package mirror but no image registry.
func (b Builder) ensureDebian(ctx context.Context, official string) (string, error) {
	for _, name := range []string{official, bootstrapped} {
		if _, err := b.Engine.Resolve(ctx, name); err == nil {
			return name, nil
		}
	}
	fmt.Fprintf(b.Messages, "pulling %s\n", official)
	pulling, cancel := context.WithTimeout(ctx, pullTimeout)
	defer cancel()
	if b.Engine.Pull(pulling, official) == nil {
		return official, nil
	}
	fmt.Fprintf(b.Messages, "no image registry answers; making %s with mmdebstrap\n", bootstrapped)
	return bootstrapped, b.bootstrap(ctx)
}

func (b Builder) bootstrap(ctx context.Context) error {
	dir, err := os.MkdirTemp("", "sandtrail-base-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	path := filepath.Join(dir, "root.tar")
	command := exec.CommandContext(ctx, "mmdebstrap", "--variant=apt",
		"--dpkgopt=force-unsafe-io", "--dpkgopt=path-exclude=/usr/share/man/*", "--dpkgopt=path-exclude=/usr/share/locale/*/*",
		suite, path)
	if b.Mirror != "" {
		command.Args = append(command.Args, b.Mirror)
	}
	if output, err := command.CombinedOutput(); err != nil {
		return fmt.Errorf("run mmdebstrap (`make setup` installs it; images.mirror names another mirror): %w\n%s",
			err, output[max(len(output)-2000, 0):])
	}
	archive, err := os.Open(path)
	if err != nil {
		return err
	}
	defer archive.Close()
	return b.Engine.Import(ctx, bootstrapped, archive)
}
