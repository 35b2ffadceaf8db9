package ledger

import (
	"fmt"

	"github.com/oasisprotocol/curve25519-voi/primitives/ed25519"

	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/store"
)

// RunCounts sorts the attempts that were checked by their signatures.
type RunCounts struct {
	Signed int64 `json:"signed"`
	// Unsigned ones have output or a result on the database's word alone.
	Unsigned int64 `json:"unsigned"`
	// Unconfirmed ones were given to a worker that has reported nothing of them, so they show nothing but a start.
	Unconfirmed int64 `json:"unconfirmed"`
}

func (c *RunCounts) add(other RunCounts) {
	*c = RunCounts{c.Signed + other.Signed, c.Unsigned + other.Unsigned, c.Unconfirmed + other.Unconfirmed}
}

// runChecker checks workers' signatures. It does so in batches, which take a fraction of the time.
type runChecker struct {
	RunCounts
	trust TrustedKeys
	// A run must be signed if the event that closes it has this index or a later one.
	requiredFrom int64
	endorsements func(store.WorkerKeyID) ([]string, error)
	problem      func(job.ID, error)

	// keys has nil for a key that no trusted key endorses for the host.
	keys    map[hostKey]*ed25519.ExpandedPublicKey
	batch   ed25519.BatchVerifier
	pending []pendingRun
}

type hostKey struct {
	host string
	id   store.WorkerKeyID
}

type pendingRun struct {
	job job.ID
	run
}

// add checks a job's runs, but for the signatures themselves, which flush checks. Its error is that of reading a key.
func (c *runChecker) add(h *jobHistory, live *event) error {
	if h.submitted == nil {
		return nil // That has been reported.
	}
	for _, r := range h.runs(live) {
		switch {
		case r.startOnly:
			c.Unconfirmed++
		case r.last.Signature.set:
			if err := c.addSigned(h, r); err != nil {
				return err
			}
		default:
			if c.Unsigned++; r.last.index >= c.requiredFrom {
				c.problem(h.id, fmt.Errorf("no worker has signed %s, so nothing shows that it ran", r))
			}
		}
	}
	return nil
}

func (c *runChecker) addSigned(h *jobHistory, r run) error {
	signature, message, err := h.statement(r)
	if err != nil {
		c.problem(h.id, err)
		return nil
	}
	key, err := c.key(hostKey{r.started.Host.text, signature.Key})
	if key != nil {
		c.batch.AddExpanded(key, message, signature.Signature[:])
		c.pending = append(c.pending, pendingRun{h.id, r})
	} else if err == nil {
		c.problem(h.id, fmt.Errorf("%s is signed with the key %x, which no trusted key endorses for the host %v", r, signature.Key, r.started.Host))
	}
	return err
}

func (c *runChecker) key(wanted hostKey) (*ed25519.ExpandedPublicKey, error) {
	if key, known := c.keys[wanted]; known {
		return key, nil
	}
	notes, err := c.endorsements(wanted.id)
	if err != nil {
		return nil, fmt.Errorf("read the endorsements of a worker's key: %w", err)
	}
	var key *ed25519.ExpandedPublicKey
	for _, signed := range notes {
		if e, err := c.trust.openEndorsement(signed); err == nil && (hostKey{e.host, e.keyID()}) == wanted {
			key, _ = ed25519.NewExpandedPublicKey(ed25519.PublicKey(e.public))
		}
	}
	if c.keys == nil {
		c.keys = map[hostKey]*ed25519.ExpandedPublicKey{}
	}
	c.keys[wanted] = key
	return key, nil
}

func (c *runChecker) flush() {
	_, valid := c.batch.Verify(nil)
	for i, p := range c.pending {
		if valid[i] {
			c.Signed++
		} else {
			c.problem(p.job, fmt.Errorf("%s is not what its worker signed", p.run))
		}
	}
	c.batch.Reset()
	c.pending = nil
}
