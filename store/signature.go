package store

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"slices"
	"strconv"

	"github.com/sandtrail/sandtrail/job"
)

const runDomain = "sandtrail run v1\n"

// WorkerKey is the key with which a worker on a host signs its runs.
type WorkerKey struct {
	ID      WorkerKeyID
	Host    string
	Private ed25519.PrivateKey
}

// WorkerKeyID is the beginning of the SHA-256 of a worker's public key.
type WorkerKeyID [8]byte

// RunStatement is what a worker signs about an attempt. Numbers are in decimal, and what is absent is empty.
type RunStatement struct {
	Job                                job.ID
	Attempt, Tenant, Host, ImageDigest string
	// Ending is what RunEnding returns. It and the fields below are empty until the attempt has an outcome.
	Ending, ExitCode, Signal   string
	WallMS, CPUMS, MemoryBytes string
}

// RunContent is the part of a run that can be erased. A signature covers only its salted hash, so it outlasts an erasure.
type RunContent struct {
	Salt, SpecSHA256, FilesSHA256, DetailSHA256 string
	Output                                      OutputDigest
}

// RunSignature is a signature as an event holds it.
type RunSignature struct {
	Key       WorkerKeyID
	Content   [sha256.Size]byte
	Signature [ed25519.SignatureSize]byte
}

// RunEnding joins the fields of an outcome that Postgres replaces if the job was cancelled meanwhile.
func RunEnding(status job.Status, limit job.Limit, verdict job.Verdict) string {
	return string(status) + "/" + string(limit) + "/" + string(verdict)
}

// Message returns the bytes that are signed, given the hash of the run's content.
func (s RunStatement) Message(content [sha256.Size]byte) []byte {
	message := append(append(append(make([]byte, 0, 256), runDomain...), s.Job[:]...), content[:]...)
	return appendFields(message, s.Attempt, s.Tenant, s.Host, s.ImageDigest, s.Ending, s.ExitCode, s.Signal, s.WallMS, s.CPUMS, s.MemoryBytes)
}

// Hash returns the hash that a signature covers.
func (c RunContent) Hash() [sha256.Size]byte {
	return sha256.Sum256(appendFields(make([]byte, 0, 384), c.Salt, c.SpecSHA256, c.FilesSHA256, c.DetailSHA256,
		decimal(c.Output.Chunks), decimal(c.Output.Bytes), c.Output.Output))
}

// appendFields puts its length before each field, so that no two lists give the same bytes.
func appendFields(to []byte, fields ...string) []byte {
	for _, field := range fields {
		to = append(append(strconv.AppendInt(to, int64(len(field)), 10), ':'), field...)
	}
	return to
}

func decimal(n int64) string { return strconv.FormatInt(n, 10) }

// ParseRunSignature reads the field "signature" of an event.
func ParseRunSignature(text string) (s RunSignature, err error) {
	raw, err := base64.StdEncoding.DecodeString(text)
	if err != nil || len(raw) != len(s.Key)+len(s.Content)+len(s.Signature) {
		return s, errors.New("it is not a signature")
	}
	raw = raw[copy(s.Key[:], raw):]
	copy(s.Signature[:], raw[copy(s.Content[:], raw):])
	return s, nil
}

// signatureJSON is a signature as sandtrail.report reads it. Salt goes into the private part of the event.
type signatureJSON struct {
	Signature []byte `json:"signature,omitempty"`
	Salt      string `json:"signature_salt,omitempty"`
	Reported  string `json:"reported,omitempty"`
}

// SignWith has every further report of the attempt signed. A nil key signs nothing.
func (a *Attempt) SignWith(key *WorkerKey) { a.key = key }

// Reported says whether any report of the attempt has been stored.
func (a *Attempt) Reported() bool { return a.reports > 0 }

// sign covers the attempt's start, its output so far, and its outcome unless that is nil.
func (a *Attempt) sign(output OutputDigest, outcome *outcomeJSON) signatureJSON {
	if a.key == nil {
		return signatureJSON{}
	}
	s := RunStatement{Job: a.ID, Attempt: strconv.Itoa(a.Number), Tenant: a.Tenant, Host: a.key.Host, ImageDigest: a.ImageDigest}
	content := RunContent{Salt: rand.Text(), SpecSHA256: hexSum(a.spec), Output: output}
	if outcome != nil {
		s.Ending, s.Signal, content.FilesSHA256 = RunEnding(outcome.Status, outcome.Limit, outcome.Verdict), outcome.Signal, outcome.FilesSHA256
		if outcome.Status == job.Error { // Postgres decides the verdict of an error.
			s.Ending = RunEnding(outcome.Status, outcome.Limit, "")
		}
		if outcome.ExitCode != nil {
			s.ExitCode = strconv.Itoa(*outcome.ExitCode)
		}
		if u := outcome.Usage; u != nil {
			s.WallMS, s.CPUMS, s.MemoryBytes = decimal(u.WallMS), decimal(u.CPUMS), decimal(u.MemoryBytes)
		}
		if outcome.Detail != "" {
			content.DetailSHA256 = hexSum([]byte(outcome.Detail))
		}
	}
	hash := content.Hash()
	return signatureJSON{slices.Concat(a.key.ID[:], hash[:], ed25519.Sign(a.key.Private, s.Message(hash))), content.Salt, s.Ending}
}
