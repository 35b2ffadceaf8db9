package ledger

import (
	"errors"
	"fmt"
	"strings"
	"time"

	cosignature "github.com/transparency-dev/formats/note"
	"golang.org/x/mod/sumdb/note"
)

// WitnessKey is the public key of a witness, which signs as c2sp.org/tlog-cosignature says.
type WitnessKey struct {
	text     string
	verifier note.Verifier
}

// parseWitnessKey reads a key of the form NAME+HASH+KEY.
func parseWitnessKey(text string) (WitnessKey, error) {
	text = strings.TrimSpace(text)
	if strings.HasPrefix(text, privatePrefix) {
		return WitnessKey{}, errors.New("it is a private key; give the witness's public one")
	} else if strings.HasPrefix(text, keyName+"+") {
		return WitnessKey{}, errors.New("it is the ledger's own key; give the one that the witness publishes")
	}
	// One key can be written with either of two types, and the stored cosignatures go by its text.
	if converted, err := cosignature.VKeyToCosignatureV1(text); err == nil {
		text = converted
	}
	verifier, err := cosignature.NewVerifierForCosignatureV1(text)
	if err != nil || !strings.HasPrefix(text, fmt.Sprintf("%s+%08x+", verifier.Name(), verifier.KeyHash())) {
		return WitnessKey{}, fmt.Errorf("%.120q is not a witness's key, which has the form NAME+HASH+KEY", text)
	}
	return WitnessKey{text, verifier}, nil
}

// LoadWitnessKeys accepts either a witness's key, or the name of a file with one on each line.
func LoadWitnessKeys(keyOrFile string) (keys []WitnessKey, err error) {
	key, keyErr := parseWitnessKey(keyOrFile)
	if keyErr == nil {
		return []WitnessKey{key}, nil
	}
	text, err := readTextFile(keyOrFile)
	if err != nil {
		return nil, fmt.Errorf("%w, and no file of that name can be read", keyErr)
	}
	for i, entry := range strings.Fields(text) {
		if key, err = parseWitnessKey(entry); err != nil {
			return nil, fmt.Errorf("%s: entry %d: %w", keyOrFile, i+1, err)
		}
		keys = append(keys, key)
	}
	if len(keys) == 0 {
		return nil, fmt.Errorf("%s holds no witness's key", keyOrFile)
	}
	return keys, nil
}

// Name is the name in the key.
func (k WitnessKey) Name() string { return k.verifier.Name() }

// open checks the witness's signature on a checkpoint, and returns the checkpoint with the witness's time.
func (k WitnessKey) open(signed string) (Checkpoint, error) {
	c := Checkpoint{note: signed, source: "a cosignature of " + k.Name(), witness: k.text}
	n, err := note.Open([]byte(signed), note.VerifierList(k.verifier))
	if err == nil {
		c.cosignedAt, err = cosignature.CoSigV1Timestamp(n.Sigs[0])
	}
	if err == nil {
		c.cosignedAt, err = c.cosignedAt.UTC(), c.parse(n.Text)
	}
	if err != nil {
		return c, fmt.Errorf("%s is not valid: %w", c.source, err)
	}
	return c, nil
}

// Attestation says that at a time, by its own clock, a witness had seen a log of some size and none larger.
type Attestation struct {
	Witness string    `json:"witness"`
	Size    int64     `json:"size"`
	Time    time.Time `json:"time,omitzero"`
	// LongestDelay is the largest difference between an event's own time and that of the first cosignature to cover it.
	// The events' times are attested to within this.
	LongestDelay float64 `json:"longest_delay_seconds"`
}

// Demands is what an auditor asks for beyond the ledger's signature.
type Demands struct {
	// Witnesses must each have cosigned.
	Witnesses []WitnessKey
	// Within, if set, bounds each Attestation's LongestDelay.
	Within time.Duration
	// Signed asks for a worker's signature on every run, also from before the fleet required them.
	Signed bool
}

func (d Demands) checkDelay(a Attestation, what string) error {
	if d.Within > 0 && a.LongestDelay > d.Within.Seconds() {
		return fmt.Errorf("the time of %s is %v from when the witness %s first cosigned it, so it is not attested to within %v",
			what, time.Duration(a.LongestDelay)*time.Second, a.Witness, d.Within)
	}
	return nil
}
