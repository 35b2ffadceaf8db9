// Package ledger seals events into a Merkle log under signed checkpoints, and checks the record against it.
package ledger

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/renameio/v2/maybe"
	"golang.org/x/mod/sumdb/note"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	keyName       = "sandtrail"
	privatePrefix = "PRIVATE+KEY+"
)

// Trust is the public keys whose checkpoints count. It never comes from the database.
type Trust []note.Verifier

// LoadTrust takes a public key, or the name of a file with one a line.
func LoadTrust(keyOrFile string) (Trust, error) {
	if key, err := note.NewVerifier(strings.TrimSpace(keyOrFile)); err == nil {
		return Trust{key}, nil
	}
	if strings.Contains(keyOrFile, privatePrefix) {
		return nil, errors.New("the public key is a private one; give the one that `worker keys ledger show` prints")
	}
	text, err := readText(keyOrFile)
	if err != nil {
		return nil, fmt.Errorf("the public key is neither a key nor a file of keys: %w", err)
	}
	return parseTrust(keyOrFile, strings.Fields(text))
}

func parseTrust(file string, keys []string) (Trust, error) {
	var trust Trust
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
func (t Trust) Verifier(name string, hash uint32) (note.Verifier, error) {
	for _, key := range t {
		if key.Name() == name && key.KeyHash() == hash {
			return key, nil
		}
	}
	return nil, &note.UnknownVerifierError{Name: name, KeyHash: hash}
}

// Key is a key file: the private key, its public key, then the public keys of those it replaced.
type Key struct {
	// Public is newest first.
	Public []string
	signer note.Signer
	trust  Trust
}

// LoadKey reads a key file.
func LoadKey(file string) (*Key, error) {
	if strings.Contains(file, privatePrefix) {
		return nil, errors.New("ledger.key must name a file, not hold the key itself")
	}
	text, err := readText(file)
	if err != nil {
		return nil, fmt.Errorf("read the ledger's key (`worker keys ledger create` makes one): %w", err)
	}
	private, public, _ := strings.Cut(strings.TrimSpace(text), "\n")
	k := &Key{Public: strings.Fields(public)}
	if k.signer, err = note.NewSigner(strings.TrimSpace(private)); err != nil {
		return nil, fmt.Errorf("%s does not begin with a private ledger key", file)
	}
	if k.trust, err = parseTrust(file, k.Public); err != nil {
		return nil, err
	}
	if k.trust[0].KeyHash() != k.signer.KeyHash() {
		return nil, fmt.Errorf("%s: the second line is not the private key's public key", file)
	}
	return k, nil
}

// PublicFile is where the public keys of a key file are written.
func PublicFile(keyFile string) string { return keyFile + ".pub" }

// CreateKey makes a key file and its PublicFile. If there is one already, the error is fs.ErrExist.
func CreateKey(file string) (public string, err error) {
	if _, err := os.Lstat(file); err == nil {
		return "", fmt.Errorf("%s: %w; `worker keys ledger rotate` replaces a key", file, fs.ErrExist)
	}
	if err := os.MkdirAll(filepath.Dir(file), 0o700); err != nil {
		return "", err
	}
	return writeKey(file, nil)
}

// RotateKey replaces the private key, and keeps the old public keys for what they signed.
func RotateKey(file string) (public string, err error) {
	old, err := LoadKey(file)
	if err != nil {
		return "", err
	}
	return writeKey(file, old.Public)
}

func writeKey(file string, retired []string) (string, error) {
	private, public, err := note.GenerateKey(rand.Reader, keyName)
	if err != nil {
		return "", err
	}
	// The public file goes first, so that it never lacks a key that has signed.
	all := strings.Join(slices.Insert(retired, 0, public), "\n") + "\n"
	if err := maybe.WriteFile(PublicFile(file), []byte(all), 0o644); err != nil {
		return "", err
	}
	return public, maybe.WriteFile(file, []byte(private+"\n"+all), 0o600)
}

// readText undoes what mail and editors do to a file that is carried to an auditor.
func readText(file string) (string, error) {
	data, err := os.ReadFile(file)
	if err != nil {
		return "", err
	}
	data, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	return strings.ReplaceAll(string(data), "\r\n", "\n"), err
}
