// Command enqueue submits jobs to a Sandtrail fleet and follows them.
package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/sandtrail/sandtrail/client"
	"github.com/sandtrail/sandtrail/internal/cli"
	"github.com/sandtrail/sandtrail/internal/settings"
)

func main() {
	root := &cobra.Command{
		Use:   "enqueue",
		Short: "Submit jobs to a Sandtrail fleet and follow them",
		Long: `Submit jobs to a Sandtrail fleet and follow them.

The fleet is the one that SANDTRAIL_DATABASE_URL and SANDTRAIL_REDIS_URL name, or else a
running ` + "`worker dev`" + `. Data goes to standard output, and messages to standard error.`,
	}
	flags := root.PersistentFlags()
	flags.String("tenant", "", `whose jobs these are (default "default")`)
	flags.String("actor", "", "who is asking, for the record (default the user's name)")
	settings.Bind(flags, "tenant", "tenant")
	settings.Bind(flags, "actor", "actor")
	root.AddCommand(runCommand(), batchCommand(), resultCommand(), logsCommand(), cancelCommand(), workspaceCommand())
	cli.Main(root)
}

func connect(ctx context.Context, s *settings.Settings) (*client.Client, error) {
	if err := s.NeedFleet(); err != nil {
		return nil, err
	}
	return client.Open(ctx, client.Config{DatabaseURL: s.DatabaseURL, RedisURL: s.RedisURL, Tenant: s.Tenant, Actor: s.Actor})
}

// connected is for a command that has nothing to check before it connects.
func connected(action func(ctx context.Context, c *client.Client, args []string) error) func(*cobra.Command, []string) error {
	return cli.Run(func(ctx context.Context, s *settings.Settings, args []string) error {
		c, err := connect(ctx, s)
		if err != nil {
			return err
		}
		defer c.Close()
		return action(ctx, c, args)
	})
}
