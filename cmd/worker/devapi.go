package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net"
	"os"
	"path/filepath"
	"strings"

	"github.com/google/renameio/v2"

	"github.com/sandtrail/sandtrail/internal/api/apikey"
	"github.com/sandtrail/sandtrail/internal/audit"
	"github.com/sandtrail/sandtrail/internal/cli"
	"github.com/sandtrail/sandtrail/internal/settings"
	"github.com/sandtrail/sandtrail/store"
)

// devAPIState is saved in the dev folder, so that the API's URL and key usually stay the same across restarts.
type devAPIState struct {
	Version int    `json:"v"`
	Address string `json:"address"`
	Key     string `json:"key"`
}

// serveDevAPI adds the API's URL, and a key with every scope, to variables before it calls ready.
func serveDevAPI(ctx context.Context, s *settings.Settings, dir string, variables map[string]string, ready func()) error {
	const anyPort = "127.0.0.1:0"
	file, last := filepath.Join(dir, "api.json"), devAPIState{Version: 1, Address: anyPort}
	if text, err := os.ReadFile(file); err == nil {
		_ = json.Unmarshal(text, &last) // If the file is damaged, a new address and key are made.
	}
	listener, url, err := listen(ctx, s, cmp.Or(s.API.Listen, last.Address))
	if err != nil && s.API.Listen == "" {
		listener, url, err = listen(ctx, s, anyPort)
	}
	if err != nil {
		return err
	} else if s.API.Listen == "" {
		last.Address = listener.Addr().String()
	}
	// A client may reach the stack by the name that it was told to listen on, or by this machine's.
	listening, _, _ := net.SplitHostPort(s.API.Listen)
	own, _ := os.Hostname()
	s.API.Hosts = append(s.API.Hosts, strings.ToLower(own), strings.ToLower(cmp.Or(listening, own)))
	return serveAPI(ctx, s, listener, func(db *store.Store) error {
		key, err := db.FindAPIKey(ctx, apikey.DigestOf(last.Key))
		if errors.Is(err, store.ErrNoAPIKey) || (err == nil && (key.State != store.APIKeyActive || key.Tenant != s.Tenant)) {
			actor, _ := audit.ResolveActor(s.Actor)
			_, last.Key, err = apikey.Create(ctx, db, store.APIKey{Tenant: s.Tenant, Actor: cmp.Or(actor, "developer"), Scopes: apikey.Scopes})
		}
		if err != nil {
			return err
		}
		text, _ := json.Marshal(last)
		if err := renameio.WriteFile(file, text, 0o600); err != nil {
			return err
		}
		variables["SANDTRAIL_API_URL"], variables["SANDTRAIL_API_KEY"] = url, last.Key
		ready()
		return nil
	})
}

// printConsoleURL prints the console's address. It includes the key only on a terminal, to keep the key out of logs.
func printConsoleURL(variables map[string]string) {
	if url := variables["SANDTRAIL_API_URL"]; cli.IsTerminal(os.Stderr) {
		cli.Notify("The console:  %s/console/#key=%s", url, variables["SANDTRAIL_API_KEY"])
	} else {
		cli.Notify("The console:  %s/console/  (sign in with SANDTRAIL_API_KEY)", url)
	}
}
