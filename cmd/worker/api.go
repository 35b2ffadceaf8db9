package main

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"net"

	"github.com/spf13/cobra"

	"github.com/sandtrail/sandtrail/internal/api"
	"github.com/sandtrail/sandtrail/internal/api/judge0"
	"github.com/sandtrail/sandtrail/internal/api/sso"
	"github.com/sandtrail/sandtrail/internal/cli"
	"github.com/sandtrail/sandtrail/internal/settings"
	"github.com/sandtrail/sandtrail/store"
)

const defaultListen = "127.0.0.1:8080"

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
			if err := s.RequireFleet(); err != nil {
				return err
			}
			_, stopTracing, err := startTracing(ctx, s, "sandtrail-api")
			if err != nil {
				return err
			}
			defer stopTracing()
			listener, url, err := listen(ctx, s, cmp.Or(s.API.Listen, defaultListen))
			if err != nil {
				return err
			}
			return serveAPI(ctx, s, listener, func(*store.Store) error {
				s.Logger().Info("api ready", "url", url)
				return nil
			})
		}),
	}
	addListenFlag(command, defaultListen)
	command.Flags().String("tls-cert", "", "serve TLS with the certificate chain in this PEM `file`")
	command.Flags().String("tls-key", "", "the PEM `file` of the certificate's key")
	settings.Bind(command.Flags(), "tls-cert", "api.tls_cert")
	settings.Bind(command.Flags(), "tls-key", "api.tls_key")
	return command
}

func addListenFlag(command *cobra.Command, defaultAddress string) {
	command.Flags().String("listen", "", "`address` of the API (default "+defaultAddress+")")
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

// serveAPI serves on the listener until ctx ends, and closes it. It calls ready before the first request.
func serveAPI(ctx context.Context, s *settings.Settings, listener net.Listener, ready func(*store.Store) error) error {
	defer listener.Close()
	guard, err := s.Guard()
	if err != nil {
		return err
	}
	languages, err := judge0.NewLanguages(s.Runtimes, s.API.Judge0Languages)
	if err != nil {
		return err
	}
	db, q, err := openFleet(ctx, s)
	if err != nil {
		return err
	}
	defer db.Close()
	defer q.Close()
	db.UseWebhookKeys(s.API.WebhookKeys)
	if err := db.EncryptWebhookSecrets(ctx); err != nil {
		return err
	}
	provider, err := sso.New(s.API.SSO)
	if err != nil {
		return err
	}
	server := api.New(api.Config{
		Settings: s.API, MaxFileData: s.Blobs.Ceiling, Ceilings: s.Ceilings, Runtimes: s.Runtimes, Judge0Languages: languages,
		Version: cli.Version(), Store: db, Queue: q, Logger: s.Logger(), Dial: guard.DialContext, SSO: provider,
	})
	if err := server.PublishPreviewURL(ctx, listener.Addr()); err != nil {
		return err
	} else if err := ready(db); err != nil {
		return err
	} else if len(s.API.WebhookKeys) == 0 {
		s.Logger().Warn("the secrets that sign webhooks are stored in clear; set api.webhook_keys")
	}
	return server.Serve(ctx, listener)
}
