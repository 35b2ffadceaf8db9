package layout

import (
	"fmt"
	"strings"

	"github.com/sandtrail/sandtrail/executor/internal/wire"
	"github.com/sandtrail/sandtrail/job"
)

// agentNote tells a model, in words, what its job can and cannot do.
func agentNote(j job.Job, limits job.Limits, ownRoot bool) string {
	var note strings.Builder
	note.WriteString("You are running unattended in a sandbox, and nobody can answer questions. ")
	if ownRoot {
		fmt.Fprintf(&note, "It is the repository's development container, and there is room for %v of changes to its files. ", limits.Disk)
	} else {
		fmt.Fprintf(&note, "You are not root. Only %s and /tmp can be written, and %[1]s holds %v. ", wire.Sandbox, limits.Disk)
	}
	fmt.Fprintf(&note, "You have %v in all, %v of memory and %d processes. ", limits.Wall, limits.Memory, limits.Processes)
	switch network := j.Network; network.Mode {
	case job.NetworkFiltered:
		fmt.Fprintf(&note, "The network reaches only these hosts, by name, on ports 80 and 443 unless another is given: %s. ", strings.Join(network.Allow, ", "))
		if len(network.Deny) > 0 {
			fmt.Fprintf(&note, "It never reaches %s. ", strings.Join(network.Deny, ", "))
		}
		note.WriteString("Any other name fails to resolve and is recorded; say what you needed instead of trying ways around it. ")
	case job.NetworkHost:
	default:
		note.WriteString("Your commands have no network, so you cannot download or install anything. ")
	}
	if len(j.Outputs) > 0 {
		fmt.Fprintf(&note, "Your last message is returned, with the files under %s that match: %s.", wire.Sandbox, strings.Join(j.Outputs, ", "))
	} else if !j.Diff {
		note.WriteString("Only your last message is returned.")
	}
	if j.Diff {
		note.WriteString(" Your changes to the repository are returned as a patch, whether or not you commit them.")
	}
	return note.String()
}
