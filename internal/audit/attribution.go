// Package audit says who changes the audit record, and why. Its subpackages work on the record itself: ledger
// seals and verifies it, query reads it, erasure removes from it, and rerun runs its jobs again.
package audit

import (
	"errors"
	"os/user"
	"strings"
	"unicode/utf8"

	"github.com/sandtrail/sandtrail/job"
)

const maxReason = 4096

// Act is who does something to the record, and why.
type Act struct{ Actor, Reason string }

// NewAct checks an Act. The actor defaults as for Actor.
func NewAct(actor, reason string) (Act, error) {
	if strings.TrimSpace(reason) == "" {
		return Act{}, errors.New("say why with --reason; it is kept for good, so name nothing that may have to be erased")
	}
	if len(reason) > maxReason || !utf8.ValidString(reason) {
		return Act{}, errors.New("--reason must be UTF-8 text of at most 4096 bytes")
	}
	actor, err := Actor(actor)
	return Act{actor, reason}, err
}

// Actor returns the name that is set, or else that of the user who runs this process.
func Actor(set string) (string, error) {
	if set != "" {
		return set, job.ValidateName("actor", set)
	}
	current, err := user.Current()
	if err != nil {
		return "", errors.New("this user has no name; say who is asking with SANDTRAIL_ACTOR")
	}
	return current.Username, nil
}
