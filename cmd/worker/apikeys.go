package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/sandtrail/sandtrail/internal/api/apikey"
	"github.com/sandtrail/sandtrail/internal/audit/query"
	"github.com/sandtrail/sandtrail/internal/cli"
	"github.com/sandtrail/sandtrail/internal/lib/timespan"
	"github.com/sandtrail/sandtrail/internal/settings"
	"github.com/sandtrail/sandtrail/store"
)

func createKeyCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "create --actor NAME",
		Short: "Make a key for the HTTP API, and print it",
		Long: `Make a key for the HTTP API, and print it. Only its hash is stored, so it cannot be shown again.

  submit  submit and cancel the tenant's jobs, and change its workspaces
  read    read its results, output and files
  audit   search its record, and get receipts
  admin   see the fleet's hosts, queues and metrics
  erase   erase, hold and purge its jobs, and set its retention`,
		Example: `  worker keys create --tenant evals --actor nightly
  worker keys create --tenant '*' --actor compliance --scopes audit --expires 30d`,
		Args: cobra.NoArgs,
	}
	addTenantFlag(command, "whose jobs the key reaches; * reads those of all")
	actor := command.Flags().String("actor", "", "the `name` under which the record shows what the key does")
	scopes := command.Flags().StringSlice("scopes", []string{"submit", "read"}, "what the key may do")
	expires := command.Flags().String("expires", "90d", "a `time` from now such as 12h or 1y, a last day such as 2030-06-30, or never")
	asJSON := command.Flags().Bool("json", false, "print one JSON object, with the key as token")
	_ = command.MarkFlagRequired("actor")
	cli.Choices(command, "scopes", "submit", "read", "audit", "admin", "erase")
	command.RunE = administering(func(ctx context.Context, s *settings.Settings, db *store.Store, _ []string) (err error) {
		wanted := store.APIKey{Tenant: s.Tenant, Actor: *actor}
		for _, scope := range *scopes {
			wanted.Scopes = append(wanted.Scopes, apikey.Scope(query.ParseName(scope)))
		}
		if wanted.ExpiresAt, err = parseExpiry(*expires, time.Now()); err != nil {
			return fmt.Errorf("--expires: %w", err)
		}
		key, token, err := apikey.Create(ctx, db, wanted)
		if err != nil {
			return err
		} else if *asJSON {
			return cli.JSONLines(os.Stdout).Encode(struct {
				store.APIKey
				Token string `json:"token"`
			}{key, token})
		}
		cli.Notify("key %s of tenant %s has the scopes %s, and expires %s", key.ID, key.Tenant, scopeText(key), expiryText(key))
		_, err = fmt.Println(token)
		return err
	})
	return command
}

// parseExpiry returns nil for never.
func parseExpiry(text string, now time.Time) (*time.Time, error) {
	if strings.EqualFold(text, "never") {
		return nil, nil
	}
	span, err := timespan.Parse(text, now)
	if past, notAge := timespan.ParseAge(text, now); notAge == nil {
		span.End = now.Add(now.Sub(past))
	} else if err != nil || strings.HasSuffix(text, "m") {
		return nil, fmt.Errorf("%w, a date, or never", notAge)
	}
	if !span.End.After(now) {
		return nil, fmt.Errorf("%q is not in the future", text)
	}
	return &span.End, nil
}

func scopeText(key store.APIKey) string {
	return strings.ReplaceAll(strings.Trim(fmt.Sprint(key.Scopes), "[]"), " ", ",")
}

func expiryText(key store.APIKey) string {
	if key.ExpiresAt == nil {
		return "never"
	}
	return key.ExpiresAt.Format(time.RFC3339)
}

func listKeysCommand() *cobra.Command {
	command := &cobra.Command{Use: "list", Short: "List the keys of the HTTP API", Args: cobra.NoArgs}
	asJSON := command.Flags().Bool("json", false, "print one JSON object a line")
	command.RunE = cli.WithStore(func(ctx context.Context, _ *settings.Settings, db *store.Store, _ []string) error {
		keys, err := db.APIKeys(ctx)
		if err != nil {
			return err
		}
		return cli.List(keys, *asJSON, []string{"ID", "TENANT", "ACTOR", "SCOPES", "STATE", "EXPIRES"}, func(k store.APIKey) []string {
			return []string{k.ID, k.Tenant, k.Actor, scopeText(k), string(k.State), expiryText(k)}
		})
	})
	return command
}

func revokeKeyCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "revoke ID",
		Short: "Revoke a key of the HTTP API for good, by its id or the key itself",
		Args:  cobra.ExactArgs(1),
		RunE: administering(func(ctx context.Context, _ *settings.Settings, db *store.Store, args []string) error {
			key, err := apikey.Revoke(ctx, db, args[0])
			if errors.Is(err, store.ErrNoAPIKey) {
				return fmt.Errorf("%w; `worker keys list` shows their ids", err)
			} else if err == nil {
				cli.Notify("key %s of %s is revoked; the jobs that it submitted go on", key.ID, key.Actor)
			}
			return err
		}),
	}
}
