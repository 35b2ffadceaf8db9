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
)

const (
	keyName       = "sandtrail"
	privatePrefix = "PRIVATE+KEY+"
)

// Key is a key file: the private key, its public key, then the public keys of those it replaced.
type Key struct {
	// Public is newest first.
	Public []string
	signer note.Signer
	trust  TrustedKeys
}

// LoadKey reads a key file.
func LoadKey(file string) (*Key, error) {
	if strings.Contains(file, privatePrefix) {
		return nil, errors.New("ledger.key must name a file, not hold the key itself")
	}
	text, err := readTextFile(file)
	if err != nil {
		return nil, fmt.Errorf("read the ledger's key (`worker keys ledger create` makes one): %w", err)
	}
	private, public, _ := strings.Cut(strings.TrimSpace(text), "\n")
	k := &Key{Public: strings.Fields(public)}
	if k.signer, err = note.NewSigner(strings.TrimSpace(private)); err != nil {
		return nil, fmt.Errorf("%s does not begin with a private ledger key", file)
	}
	if k.trust, err = parseTrustedKeys(file, k.Public); err != nil {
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
