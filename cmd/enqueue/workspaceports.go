package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/sandtrail/sandtrail/client"
	"github.com/sandtrail/sandtrail/internal/cli"
	"github.com/sandtrail/sandtrail/internal/lib/relay"
	"github.com/sandtrail/sandtrail/job"
)

func parsePort(text string) (uint16, error) {
	port, err := strconv.ParseUint(text, 10, 16)
	if err != nil || port == 0 {
		return 0, fmt.Errorf("%.20q is not a port from 1 to 65535", text)
	}
	return uint16(port), nil
}

func workspaceForwardCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "forward NAME PORT", Short: "Carry connections to a port inside a workspace, until interrupted", Args: cobra.ExactArgs(2),
	}
	address := command.Flags().String("listen", "", "the `address` to listen on (default 127.0.0.1:PORT)")
	command.RunE = withClient(func(ctx context.Context, c *client.Client, args []string) error {
		w := c.Workspace(args[0])
		port, err := parsePort(args[1])
		if err == nil {
			_, err = w.Jobs(ctx)
		}
		if err != nil {
			return err
		}
		listener, err := new(net.ListenConfig).Listen(ctx, "tcp", cmp.Or(*address, fmt.Sprint("127.0.0.1:", port)))
		if err != nil {
			return fmt.Errorf("%w; --listen names another address", err)
		}
		defer context.AfterFunc(ctx, func() { _ = listener.Close() })()
		cli.Notify("forwarding %s to port %d of %s", listener.Addr(), port, args[0])
		for {
			local, err := listener.(*net.TCPListener).AcceptTCP()
			if err != nil {
				return cmp.Or(ctx.Err(), err)
			}
			go forward(ctx, local, w, port)
		}
	})
	return command
}

func forward(ctx context.Context, local *net.TCPConn, w client.Workspace, port uint16) {
	defer local.Close()
	_ = local.SetLinger(0) // A connection that fails is reset, so that it is not taken for a whole one.
	inside, err := w.Dial(ctx, port)
	if err != nil {
		cli.Notify("enqueue: %v", err)
		return
	}
	defer inside.Close()
	if relay.Join(local, inside) {
		_ = local.SetLinger(-1)
	}
}

func workspacePreviewCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "preview NAME [PORT]",
		Short:   "Print an expiring URL at which anyone reaches a port inside a workspace",
		Example: "  enqueue workspace preview review 8000 --for 15m\n  enqueue workspace preview review --revoke",
		Args:    cobra.RangeArgs(1, 2),
	}
	lifetime := job.Duration(time.Hour)
	command.Flags().Var(cli.Text{Into: &lifetime, Kind: "time"}, "for", "how long it lasts, up to 168h (default 1h)")
	revoke := command.Flags().Bool("revoke", false, "end all of the workspace's previews instead")
	command.RunE = withClient(func(ctx context.Context, c *client.Client, args []string) error {
		if *revoke != (len(args) == 1) {
			return errors.New("give either a PORT or --revoke")
		} else if *revoke {
			return c.Workspace(args[0]).RevokePreviews(ctx)
		}
		port, err := parsePort(args[1])
		if err != nil {
			return err
		}
		preview, err := c.Workspace(args[0]).Preview(ctx, port, time.Duration(lifetime))
		if err == nil {
			_, err = fmt.Println(preview.URL)
		}
		return err
	})
	return command
}
