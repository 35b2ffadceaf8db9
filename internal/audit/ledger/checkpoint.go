package ledger

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/google/renameio/v2/maybe"
	"golang.org/x/mod/sumdb/note"
	"golang.org/x/mod/sumdb/tlog"

	"github.com/sandtrail/sandtrail/job"
)

const (
	abandonsLine = "abandons "
	extension    = ".checkpoint"
	latestFile   = "latest" + extension
	// fromDatabase is the source of a checkpoint that the database holds.
	fromDatabase = "the database"
	// maxLogSize keeps the tree's arithmetic clear of overflow.
	maxLogSize = 1 << 60
)

var errUnknownKey = errors.New("it is not signed by a trusted key")

// Head identifies a log, and gives the size and root hash of its Merkle tree.
type Head struct {
	Origin string    `json:"origin"`
	Size   int64     `json:"size"`
	Hash   tlog.Hash `json:"hash"`
}

func (h Head) String() string { return fmt.Sprintf("%s %d %s", h.Origin, h.Size, h.Hash) }

// Checkpoint is a signed note in the form of c2sp.org/tlog-checkpoint.
type Checkpoint struct {
	Head
	// Abandoned is the last checkpoint of each earlier log. Every checkpoint repeats them as extension
	// lines, so a break is signed, and cannot be left out later.
	Abandoned []Head `json:"abandoned,omitempty"`

	note, source string
	keyHash      uint32
	// witness is the key of the witness whose signature was checked, if one's was.
	witness    string
	cosignedAt time.Time
}

// log returns the number of the checkpoint's log. It starts at 1 and grows with each restart.
func (c Checkpoint) log() int { return len(c.Abandoned) + 1 }

func origin(fleet job.ID, log int) string { return fmt.Sprintf("sandtrail/v1/%s/%d", fleet, log) }

func byAge(a, b Checkpoint) int {
	return cmp.Or(cmp.Compare(a.log(), b.log()), cmp.Compare(a.Size, b.Size))
}

func (c *Checkpoint) sign(signer note.Signer) error {
	text := fmt.Sprintf("%s\n%d\n%s\n", c.Origin, c.Size, c.Hash)
	for _, head := range c.Abandoned {
		text += abandonsLine + head.String() + "\n"
	}
	signed, err := note.Sign(&note.Note{Text: text}, signer)
	c.note, c.source, c.keyHash = string(signed), "this worker's memory", signer.KeyHash()
	return err
}

// open parses a signed note and checks its signature. With errUnknownKey it still returns what the note claims.
func (t TrustedKeys) open(signed, source string) (Checkpoint, error) {
	c := Checkpoint{note: strings.TrimSpace(signed) + "\n", source: source}
	n, err := note.Open([]byte(c.note), t)
	if unverified, ok := errors.AsType[*note.UnverifiedNoteError](err); ok {
		err = cmp.Or(c.parse(unverified.Note.Text), errUnknownKey)
	} else if err == nil {
		c.keyHash, err = n.Sigs[0].Hash, c.parse(n.Text)
	}
	if err != nil {
		return c, fmt.Errorf("the checkpoint in %s: %w", source, err)
	}
	return c, nil
}

func (c *Checkpoint) parse(text string) (err error) {
	lines := strings.Split(strings.TrimSuffix(text, "\n"), "\n")
	if c.Head, err = parseHead(lines[:min(len(lines), 3)]); err != nil {
		return err
	}
	for _, line := range lines[3:] {
		if fields, ok := strings.CutPrefix(line, abandonsLine); ok {
			head, err := parseHead(strings.Fields(fields))
			if err != nil {
				return err
			}
			c.Abandoned = append(c.Abandoned, head)
		}
	}
	return nil
}

func parseHead(fields []string) (Head, error) {
	if len(fields) == 3 {
		size, sizeErr := strconv.ParseInt(fields[1], 10, 64)
		hash, hashErr := tlog.ParseHash(fields[2])
		if sizeErr == nil && hashErr == nil && size >= 0 && size < maxLogSize {
			return Head{fields[0], size, hash}, nil
		}
	}
	return Head{}, errors.New("it does not give an origin, a size and a hash")
}

// ReadCheckpoints reads one checkpoint file, or all of those in a sealer's folder. In a folder it skips old checkpoints
// whose key is no longer trusted.
func (t TrustedKeys) ReadCheckpoints(path string) ([]Checkpoint, error) {
	entries, err := os.ReadDir(path)
	if err != nil {
		c, err := t.readCheckpoint(path)
		return []Checkpoint{c}, err
	}
	var all []Checkpoint
	for _, entry := range entries {
		if filepath.Ext(entry.Name()) != extension {
			continue
		}
		switch c, err := t.readCheckpoint(filepath.Join(path, entry.Name())); {
		case err == nil:
			all = append(all, c)
		case !errors.Is(err, errUnknownKey) || entry.Name() == latestFile:
			return nil, err
		}
	}
	return all, nil
}

func (t TrustedKeys) readCheckpoint(file string) (Checkpoint, error) {
	text, err := readTextFile(file)
	if err != nil {
		return Checkpoint{}, fmt.Errorf("read a checkpoint: %w", err)
	}
	return t.open(text, file)
}

// writeCheckpoint replaces the folder's latest checkpoint. The first checkpoint of each hour is also kept in a file of
// its own.
func writeCheckpoint(folder string, c Checkpoint) error {
	hourly := filepath.Join(folder, fmt.Sprintf("log%d-%s%s", c.log(), time.Now().UTC().Format("2006-01-02T15"), extension))
	if _, err := os.Stat(hourly); errors.Is(err, fs.ErrNotExist) {
		if err := maybe.WriteFile(hourly, []byte(c.note), 0o644); err != nil {
			return err
		}
	}
	return maybe.WriteFile(filepath.Join(folder, latestFile), []byte(c.note), 0o644)
}
