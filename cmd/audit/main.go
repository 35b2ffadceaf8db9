// Command audit searches, proves, replays and erases a Sandtrail fleet's record.
package main

import (
	"github.com/spf13/cobra"

	"github.com/sandtrail/sandtrail/internal/cli"
)

func main() {
	root := &cobra.Command{
		Use:   "audit",
		Short: "Search, prove, replay and erase a Sandtrail fleet's record",
		Long: `Search, prove, replay and erase a Sandtrail fleet's record.

The fleet is the one that SANDTRAIL_DATABASE_URL names, or else SANDTRAIL_API_URL with SANDTRAIL_API_KEY,
or else a running ` + "`worker dev`" + `. Acts are recorded under the key's actor, or SANDTRAIL_ACTOR, or else
the user's name. Data goes to standard output, and messages to standard error.`,
	}
	root.AddCommand(listCommand(), showCommand(), exportCommand(), replayCommand(), rerunCommand(),
		verifyCommand(), receiptCommand(), eraseCommand(), holdCommand(), purgeCommand(), retentionCommand(), accessCommand(), changesCommand())
	cli.Main(root)
}
