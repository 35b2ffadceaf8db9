// Command worker runs jobs, and looks after a fleet.
package main

import (
	"github.com/spf13/cobra"

	"github.com/sandtrail/sandtrail/internal/cli"
)

func main() {
	root := &cobra.Command{
		Use:   "worker",
		Short: "Run Sandtrail jobs, and look after a fleet",
		Long: `Run Sandtrail jobs, and look after a fleet. Start with ` + "`worker dev`" + `, which needs no settings.

Settings come from flags, then SANDTRAIL_* variables, then a YAML file.`,
	}
	root.AddCommand(devCommand(), runCommand(), apiCommand(), doctorCommand(), imagesCommand(), keysCommand())
	root.AddCommand(fleetCommands()...)
	cli.Main(root)
}
