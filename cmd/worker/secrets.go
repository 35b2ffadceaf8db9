package main

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/google/renameio/v2"
	"github.com/spf13/cobra"

	"github.com/sandtrail/sandtrail/internal/cli"
	"github.com/sandtrail/sandtrail/internal/settings"
	"github.com/sandtrail/sandtrail/store"
)

func secretsKeyCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "secrets",
		Short: "Look after the key to which producers seal jobs' secrets",
		Long: `Look after the key to which producers seal jobs' secrets.

Give the key's file to the workers as secrets.key. When one starts, it publishes the public half in the
database, where producers find it. After a rotation the file keeps the older keys, for the jobs still queued.`,
		Example: "  worker keys secrets create --key /etc/sandtrail/secrets.key",
	}
	command.PersistentFlags().String("key", "", "the key's `file` (default the setting secrets.key)")
	settings.Bind(command.PersistentFlags(), "key", "secrets.key")
	for use, short := range map[string]string{"create": "Make the key", "rotate": "Add a new key; workers take it up when they restart"} {
		command.AddCommand(&cobra.Command{Use: use, Short: short, Args: cobra.NoArgs,
			RunE: cli.Run(func(ctx context.Context, s *settings.Settings, _ []string) error {
				if s.Secrets.Key == "" {
					return errors.New("name the key's file with --key or SANDTRAIL_SECRETS_KEY")
				}
				key, err := addSecretKey(s.Secrets.Key, use == "rotate")
				if err == nil && use == "rotate" {
					recordRotation(ctx, s, store.SecretsKey, base64.StdEncoding.EncodeToString(key.Public()))
					cli.Notify("added a key to %s; give the file to every worker, and restart them", s.Secrets.Key)
				}
				return err
			}),
		})
	}
	return command
}

// addSecretKey puts a new key at the top of a file, which must exist if and only if this is a rotation.
func addSecretKey(path string, rotate bool) (key store.SecretKey, err error) {
	older, err := os.ReadFile(path)
	switch {
	case err == nil && !rotate:
		return key, fmt.Errorf("%s: %w", path, fs.ErrExist)
	case err != nil && (rotate || !errors.Is(err, fs.ErrNotExist)):
		return key, err
	}
	line, err := store.NewSecretKey()
	if err == nil {
		key, err = store.ParseSecretKey(line)
	}
	if err != nil {
		return key, err
	}
	return key, renameio.WriteFile(path, append([]byte(line+"\n"), older...), 0o600)
}

func useDevSecrets(s *settings.Settings, dir string, variables map[string]string) error {
	s.Secrets.Key = filepath.Join(dir, "secrets.key")
	variables["SANDTRAIL_SECRETS_KEY"] = s.Secrets.Key
	if _, err := addSecretKey(s.Secrets.Key, false); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}

// publishSecretKeys reads the worker's keys, publishes the public half of the newest, and returns them all, newest
// first.
func publishSecretKeys(ctx context.Context, s *settings.Settings, db *store.Store) ([]store.SecretKey, error) {
	if s.Secrets.Key == "" {
		return nil, nil
	}
	text, err := os.ReadFile(s.Secrets.Key)
	if err != nil {
		return nil, fmt.Errorf("setting secrets.key: %w", err)
	}
	var keys []store.SecretKey
	for i, line := range strings.Fields(strings.TrimPrefix(string(text), "\uFEFF")) {
		key, err := store.ParseSecretKey(line)
		if err != nil {
			return nil, fmt.Errorf("%s, key %d: %w", s.Secrets.Key, i+1, err)
		}
		keys = append(keys, key)
	}
	if len(keys) == 0 {
		return nil, fmt.Errorf("%s holds no key", s.Secrets.Key)
	}
	return keys, db.PublishSecretKey(ctx, keys[0])
}
