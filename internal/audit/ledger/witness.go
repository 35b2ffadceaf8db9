package ledger

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/mod/sumdb/note"
	"golang.org/x/mod/sumdb/tlog"
)

// maxWitnessAnswer leaves room for several post-quantum signatures.
const maxWitnessAnswer = 64 << 10

// errRefused says that a witness answered, and will not cosign.
var errRefused = errors.New("it refuses to cosign")

// sizeConflictError gives the size of the last checkpoint that a witness cosigned, from which a proof must start.
type sizeConflictError int64

func (e sizeConflictError) Error() string {
	return fmt.Sprintf("it has cosigned a log of %d events", int64(e))
}

// Witness is a client of c2sp.org/tlog-witness.
type Witness struct {
	key      WitnessKey
	endpoint string
}

// NewWitness takes the URL beneath which the witness serves add-checkpoint, and its key.
func NewWitness(prefix, key string) (Witness, error) {
	address, err := url.Parse(prefix)
	if err != nil || (address.Scheme != "https" && address.Scheme != "http") || address.Host == "" {
		return Witness{}, errors.New("url: it must begin with https:// or http://")
	}
	parsed, err := parseWitnessKey(key)
	if err != nil {
		return Witness{}, fmt.Errorf("key: %w", err)
	}
	return Witness{parsed, address.JoinPath("add-checkpoint").String()}, nil
}

// addCheckpoint shows the witness that a signed checkpoint extends the log of oldSize, and returns its signature lines.
func (w Witness) addCheckpoint(ctx context.Context, oldSize int64, proof tlog.TreeProof, signed string) (string, error) {
	var body strings.Builder
	fmt.Fprintln(&body, "old", oldSize)
	for _, hash := range proof {
		fmt.Fprintln(&body, hash)
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, w.endpoint, strings.NewReader(body.String()+"\n"+signed))
	if err != nil {
		return "", err
	}
	client := http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	response, err := client.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(io.LimitReader(response.Body, maxWitnessAnswer))
	if err != nil {
		return "", err
	}
	text := strings.TrimSpace(string(answer))
	switch response.StatusCode {
	case http.StatusOK:
		return text + "\n", nil
	case http.StatusConflict:
		if size, err := strconv.ParseInt(text, 10, 64); err == nil && size >= 0 {
			return "", sizeConflictError(size)
		}
		fallthrough
	case http.StatusUnprocessableEntity:
		return "", fmt.Errorf("%w: the log does not extend the one that it has cosigned; run `audit verify`", errRefused)
	case http.StatusForbidden, http.StatusNotFound:
		return "", fmt.Errorf("%w: it does not know this log or its key (%s); give it what `worker keys ledger origin` prints", errRefused, response.Status)
	}
	return "", fmt.Errorf("it answers %d: %.200q", response.StatusCode, text)
}

// renameKey returns a public key under another name, and its hash.
func renameKey(public, name string) (renamed string, hash uint32) {
	encoded := strings.SplitN(public, "+", 3)[2]
	key, _ := base64.StdEncoding.DecodeString(encoded) // It has been parsed before.
	sum := sha256.Sum256(append([]byte(name+"\n"), key...))
	hash = binary.BigEndian.Uint32(sum[:])
	return fmt.Sprintf("%s+%08x+%s", name, hash, encoded), hash
}

// forWitness returns a checkpoint of this key's with its signature repeated under the name of the log, as witnesses
// expect. A signature covers only a note's text, so that needs no private key.
func (k *Key) forWitness(c Checkpoint) (string, error) {
	n, err := note.Open([]byte(c.note), k.trust)
	if err != nil {
		return "", err
	}
	signer := slices.IndexFunc(k.trust, func(v note.Verifier) bool { return v.KeyHash() == n.Sigs[0].Hash })
	_, hash := renameKey(k.Public[signer], c.Origin)
	signature, _ := base64.StdEncoding.DecodeString(n.Sigs[0].Base64) // Open has decoded it before.
	binary.BigEndian.PutUint32(signature, hash)
	return fmt.Sprintf("%s— %s %s\n", c.note, c.Origin, base64.StdEncoding.EncodeToString(signature)), nil
}
