package layout

import (
	"fmt"
	"strings"

	"github.com/sandtrail/sandtrail/executor/internal/wire"
	"github.com/sandtrail/sandtrail/job"
)

// agentNote tells a model, in words, what its job can and cannot do.
func agentNote(j job.Job, limits job.Limits) string {
	var note strings.Builder
	fmt.Fprintf(&note, "You are running unattended in a sandbox, and nobody can answer questions. You are not root. "+
		"Only %s and /tmp can be written, and %[1]s holds %v. You have %v in all, %v of memory and %d processes. ",
		wire.Sandbox, limits.Disk, limits.Wall, limits.Memory, limits.Processes)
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
	} else {
		note.WriteString("Only your last message is returned.")
	}
	return note.String()
}
