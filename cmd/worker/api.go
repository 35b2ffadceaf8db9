package main

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"
	"github.com/spf13/cobra"

	"github.com/sandtrail/sandtrail/internal/api"
	"github.com/sandtrail/sandtrail/internal/api/apikey"
	"github.com/sandtrail/sandtrail/internal/audit"
	"github.com/sandtrail/sandtrail/internal/cli"
	"github.com/sandtrail/sandtrail/internal/settings"
	"github.com/sandtrail/sandtrail/store"
)

const usualListen = "127.0.0.1:8080"

func apiCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "api",
		Short: "Serve the HTTP API and the console, and send webhooks",
		Long: `Serve the HTTP API and the console, and send webhooks. Any number of these can serve one fleet.

Callers need a key from ` + "`worker keys create`" + `. SIGTERM or Ctrl-C ends the streams, which callers
resume elsewhere, and lets other requests finish.`,
		Example: "  worker api --listen :8443 --tls-cert fullchain.pem --tls-key privkey.pem",
		Args:    cobra.NoArgs,
		RunE: cli.Run(func(ctx context.Context, s *settings.Settings, _ []string) error {
			if err := s.NeedFleet(); err != nil {
				return err
			}
			listener, url, err := listen(ctx, s, cmp.Or(s.API.Listen, usualListen))
			if err != nil {
				return err
			}
			return serveAPI(ctx, s, listener, func(*store.Store) error {
				s.Logger().Info("api ready", "url", url)
				return nil
			})
		}),
	}
	addListenFlag(command, usualListen)
	command.Flags().String("tls-cert", "", "serve TLS with the certificate chain in this PEM `file`")
	command.Flags().String("tls-key", "", "the PEM `file` of the certificate's key")
	settings.Bind(command.Flags(), "tls-cert", "api.tls_cert")
	settings.Bind(command.Flags(), "tls-key", "api.tls_key")
	return command
}

func addListenFlag(command *cobra.Command, usual string) {
	command.Flags().String("listen", "", "`address` of the API (default "+usual+")")
	settings.Bind(command.Flags(), "listen", "api.listen")
}

func listen(ctx context.Context, s *settings.Settings, address string) (listener net.Listener, url string, err error) {
	var certificate tls.Certificate
	if s.API.TLSCert != "" {
		if certificate, err = tls.LoadX509KeyPair(s.API.TLSCert, s.API.TLSKey); err != nil {
			return nil, "", fmt.Errorf("settings api.tls_cert and api.tls_key: %w", err)
		}
	}
	if listener, err = new(net.ListenConfig).Listen(ctx, "tcp", address); err != nil {
		return nil, "", fmt.Errorf("setting api.listen: %w", err)
	}
	if s.API.TLSCert != "" {
		config := &tls.Config{Certificates: []tls.Certificate{certificate}, NextProtos: []string{"h2", "http/1.1"}}
		return tls.NewListener(listener, config), "https://" + listener.Addr().String(), nil
	}
	if !listener.Addr().(*net.TCPAddr).IP.IsLoopback() {
		s.Logger().Warn("keys and jobs cross the network in clear; set api.tls_cert, or put a proxy with TLS in front")
	}
	return listener, "http://" + listener.Addr().String(), nil
}

// serveAPI takes the listener over, and serves until ctx ends.
func serveAPI(ctx context.Context, s *settings.Settings, listener net.Listener, ready func(*store.Store) error) error {
	defer listener.Close()
	guard, err := s.Guard()
	if err != nil {
		return err
	}
	db, q, err := openFleet(ctx, s)
	if err != nil {
		return err
	}
	defer db.Close()
	defer q.Close()
	server := api.New(api.Config{
		Settings: s.API, Runtimes: s.Runtimes, Version: cli.Version(), Store: db, Queue: q, Logger: s.Logger(), Dial: guard.DialContext,
	})
	if err := ready(db); err != nil {
		return err
	}
	return server.Serve(ctx, listener)
}

// devAPI is what a private stack remembers of its API, so that its URL and key usually stay good.
type devAPI struct {
	Version int    `json:"v"`
	Address string `json:"address"`
	Key     string `json:"key"`
}

// serveDevAPI adds the API's URL, and a key with every scope, to variables before it calls ready.
func serveDevAPI(ctx context.Context, s *settings.Settings, dir string, variables map[string]string, ready func()) error {
	const anyPort = "127.0.0.1:0"
	file, last := filepath.Join(dir, "api.json"), devAPI{Version: 1, Address: anyPort}
	if text, err := os.ReadFile(file); err == nil {
		_ = json.Unmarshal(text, &last) // Both can be made anew.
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
	return serveAPI(ctx, s, listener, func(db *store.Store) error {
		key, err := db.FindAPIKey(ctx, apikey.DigestOf(last.Key))
		if errors.Is(err, store.ErrNoAPIKey) || (err == nil && (key.State != store.APIKeyActive || key.Tenant != s.Tenant)) {
			actor, _ := audit.Actor(s.Actor)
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

// sayConsole shows the key only to a person, and never to a log.
func sayConsole(variables map[string]string) {
	if url := variables["SANDTRAIL_API_URL"]; cli.IsTerminal(os.Stderr) {
		cli.Say("The console:  %s/console/#key=%s", url, variables["SANDTRAIL_API_KEY"])
	} else {
		cli.Say("The console:  %s/console/  (sign in with SANDTRAIL_API_KEY)", url)
	}
}
