package ledger

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/runes"
	"golang.org/x/text/transform"
)

// Write passes what write gives on to out, and sets the export's count, size and hash by it.
func (e *Export) Write(out io.Writer, write func(io.Writer) error) error {
	sum := newExportSum(e.Format)
	err := write(io.MultiWriter(out, sum))
	e.Rows, e.Bytes, e.SHA256 = sum.rows(), sum.bytes, sum.hex()
	return err
}

// ErrExportDiffers says that data is not what its manifest describes.
var ErrExportDiffers = errors.New("the export is not what its manifest describes")

// Check reads data to its end. The error is ErrExportDiffers, with the likely cause, unless it is what was exported.
func (e Export) Check(data io.Reader) error {
	sum, plain := newExportSum(e.Format), newExportSum(e.Format)
	resaved := transform.NewWriter(plain, transform.Chain(unicode.BOMOverride(transform.Nop), runes.Remove(runes.Predicate(func(r rune) bool { return r == '\r' }))))
	if _, err := io.Copy(io.MultiWriter(sum, resaved), data); err != nil {
		return err
	}
	_ = resaved.Close() // What cannot be decoded only loses the hint below.
	switch {
	case sum.hex() == e.SHA256:
		return nil
	case plain.hex() == e.SHA256:
		return fmt.Errorf("%w: its rows are the same, but a program has saved it with other line ends or in another encoding; check the original", ErrExportDiffers)
	case sum.rows() != e.Rows:
		return fmt.Errorf("%w: it has %d rows, and %d were exported", ErrExportDiffers, sum.rows(), e.Rows)
	}
	return fmt.Errorf("%w: it has as many rows as were exported, but not the same ones in the same order", ErrExportDiffers)
}

// exportSum counts and hashes an export as it streams by.
type exportSum struct {
	sum          hash.Hash
	bytes, lines int64
	// In CSV, the first line is a header, and a line break within quotes ends no row.
	csv, quoted bool
}

func newExportSum(format string) *exportSum {
	return &exportSum{sum: sha256.New(), csv: format == "csv"}
}

func (s *exportSum) Write(data []byte) (int, error) {
	for line := range bytes.Lines(data) {
		s.quoted = s.csv && s.quoted != (bytes.Count(line, []byte{'"'})%2 == 1)
		if !s.quoted && line[len(line)-1] == '\n' {
			s.lines++
		}
	}
	s.bytes += int64(len(data))
	return s.sum.Write(data)
}

func (s *exportSum) rows() int64 {
	if s.csv {
		return max(s.lines-1, 0)
	}
	return s.lines
}

func (s *exportSum) hex() string { return hex.EncodeToString(s.sum.Sum(nil)) }
