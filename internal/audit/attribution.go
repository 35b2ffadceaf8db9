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

// Attribution says who changes the audit record, and why. It is recorded permanently.
type Attribution struct{ Actor, Reason string }

// NewAttribution validates the reason, and resolves the actor as ResolveActor does.
func NewAttribution(actor, reason string) (Attribution, error) {
	if strings.TrimSpace(reason) == "" {
		return Attribution{}, &job.FieldError{Field: "reason", Reason: "say why; it is kept for good, so name nothing that may have to be erased"}
	}
	if len(reason) > maxReason || !utf8.ValidString(reason) {
		return Attribution{}, &job.FieldError{Field: "reason", Reason: "must be UTF-8 text of at most 4096 bytes"}
	}
	actor, err := ResolveActor(actor)
	return Attribution{actor, reason}, err
}

// ResolveActor returns the given name, or if that is empty, the name of the user who runs this process.
func ResolveActor(set string) (string, error) {
	if set != "" {
		return set, job.ValidateName("actor", set)
	}
	current, err := user.Current()
	if err != nil {
		return "", errors.New("this user has no name; say who is asking with SANDTRAIL_ACTOR")
	}
	return current.Username, nil
}
