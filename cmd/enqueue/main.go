// Command enqueue submits jobs to a Sandtrail fleet and follows them.
package main

import (
	"context"
	"errors"
	"fmt"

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

The fleet is the one that SANDTRAIL_DATABASE_URL and SANDTRAIL_REDIS_URL name; or else
SANDTRAIL_API_URL, with SANDTRAIL_API_KEY; or else a running ` + "`worker dev`" + `. Data goes to
standard output, and messages to standard error.`,
	}
	flags := root.PersistentFlags()
	flags.String("tenant", "", `whose jobs these are (default "default")`)
	flags.String("actor", "", "who is asking, for the record (default the user's name)")
	settings.Bind(flags, "tenant", "tenant")
	settings.Bind(flags, "actor", "actor")
	root.AddCommand(runCommand(), batchCommand(), gradeCommand(), resultCommand(), logsCommand(), cancelCommand(), resendCommand(), workspaceCommand(), mcpCommand())
	cli.Main(root)
}

func connect(ctx context.Context, s *settings.Settings) (*client.Client, error) {
	config := client.Config{Tenant: s.Tenant, Actor: s.Actor}
	switch err := s.RequireFleet(); {
	case err == nil:
		config.DatabaseURL, config.RedisURL, config.BlobsURL = s.DatabaseURL, s.RedisURL, s.Blobs.URL
	case s.APIURL == "" && s.DatabaseURL == "":
		return nil, fmt.Errorf("%w, or SANDTRAIL_API_URL and SANDTRAIL_API_KEY", err)
	case s.APIURL == "":
		return nil, err
	case s.APIKey == "":
		return nil, errors.New("SANDTRAIL_API_URL is set but SANDTRAIL_API_KEY is not; `worker keys create` makes one")
	default:
		// Over HTTP the key decides the tenant, so the default value must not be taken for a request for that tenant.
		if config.APIURL, config.APIKey = s.APIURL, s.APIKey; s.Tenant == "default" {
			config.Tenant = ""
		}
	}
	return client.Open(ctx, config)
}

// withClient adapts an action to cobra, and connects to the fleet before calling it.
func withClient(action func(ctx context.Context, c *client.Client, args []string) error) func(*cobra.Command, []string) error {
	return cli.Run(func(ctx context.Context, s *settings.Settings, args []string) error {
		c, err := connect(ctx, s)
		if err != nil {
			return err
		}
		defer c.Close()
		return action(ctx, c, args)
	})
}
