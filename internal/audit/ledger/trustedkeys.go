package ledger

import (
	"errors"
	"fmt"
	"strings"

	"golang.org/x/mod/sumdb/note"
)

// TrustedKeys holds the public keys whose checkpoints are accepted. They never come from the database.
type TrustedKeys []note.Verifier

// LoadTrustedKeys accepts either a public key, or the name of a file with one public key on each line.
func LoadTrustedKeys(keyOrFile string) (TrustedKeys, error) {
	if key, err := note.NewVerifier(strings.TrimSpace(keyOrFile)); err == nil {
		return TrustedKeys{key}, nil
	}
	if strings.Contains(keyOrFile, privatePrefix) {
		return nil, errors.New("the public key is a private one; give the one that `worker keys ledger show` prints")
	}
	text, err := readTextFile(keyOrFile)
	if err != nil {
		return nil, fmt.Errorf("the public key is neither a key nor a file of keys: %w", err)
	}
	return parseTrustedKeys(keyOrFile, strings.Fields(text))
}

func parseTrustedKeys(file string, keys []string) (TrustedKeys, error) {
	var trust TrustedKeys
	for i, text := range keys {
		if strings.HasPrefix(text, privatePrefix) {
			return nil, fmt.Errorf("%s holds a private key; give its public one, which `worker keys ledger show` prints", file)
		}
		key, err := note.NewVerifier(text)
		if err != nil {
			return nil, fmt.Errorf("%s: entry %d is not a public key", file, i+1)
		}
		trust = append(trust, key)
	}
	if len(trust) == 0 {
		return nil, fmt.Errorf("%s holds no public key", file)
	}
	return trust, nil
}

// Verifier implements note.Verifiers. Unlike note.VerifierList, it does not mind a key given twice.
func (t TrustedKeys) Verifier(name string, hash uint32) (note.Verifier, error) {
	for _, key := range t {
		if key.Name() == name && key.KeyHash() == hash {
			return key, nil
		}
	}
	return nil, &note.UnknownVerifierError{Name: name, KeyHash: hash}
}
