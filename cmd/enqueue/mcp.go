package main

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/sandtrail/sandtrail/client"
	"github.com/sandtrail/sandtrail/internal/cli"
	"github.com/sandtrail/sandtrail/internal/mcp"
	"github.com/sandtrail/sandtrail/job"
)

func mcpCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "mcp",
		Short: "Offer the fleet to a model, as an MCP server on standard input and output",
		Long: `Offer the fleet to a model, as an MCP server on standard input and output. Its tools run code,
cells and background processes, and work on the files and snapshots of workspaces. The API serves the same
tools over HTTP, at /mcp.

With a database URL a model can name any tenant's job by its id, so give it an API key instead.`,
		Example: `  {"mcpServers": {"sandtrail": {"command": "enqueue", "args": ["mcp"]}}}`,
		Args:    cobra.NoArgs,
	}
	budget := mcp.DefaultBudget
	command.Flags().Var(cli.Text{Into: &budget, Kind: "size"}, "max-output", "most of a program's text in one answer (default 16KiB)")
	command.RunE = withClient(func(ctx context.Context, c *client.Client, _ []string) error {
		if budget < job.KiB {
			return errors.New("--max-output must be at least 1KiB")
		}
		return mcp.Serve(ctx, c, cli.Version(), budget)
	})
	return command
}
