package ledger

import (
	"cmp"
	"encoding/json"
	"errors"
)

// submitter returns who submitted the job, unless that has been erased.
func (h *jobHistory) submitter() *private { return cmp.Or(h.retained, &h.submitted.private) }

// keeps reports whether the private parts of a kind of event have outlasted the job's erasure.
func (h *jobHistory) keeps(kind Kind) bool {
	return h.contentOnly && (kind == Network || kind == Retained)
}

// retain applies a Retained event, which is the last of the job's events so far.
func (h *jobHistory) retain(e *event) error {
	if h.submitted == nil || !h.contentOnly || h.events[len(h.events)-2].Kind != Erased {
		return errors.New("its retained event cannot follow the events before it")
	} else if !e.hasPrivate {
		return nil
	}
	h.retained = new(private)
	submitter := []byte(e.private.Submitter.text)
	// The salt's length is fixed, so that no bytes can be moved between the two.
	if committed := h.submitted.Submitter; committed != "" && (len(e.private.SubmitterSalt) != 32 || hexSum(e.private.SubmitterSalt, submitter) != committed) {
		return errors.New("the submitter that its erasure kept is not the one that submitted it")
	}
	return json.Unmarshal(submitter, h.retained)
}
