package attempt

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/sandtrail/sandtrail/executor/internal/layout"
	"github.com/sandtrail/sandtrail/executor/internal/wire"
	"github.com/sandtrail/sandtrail/job"
)

// collectCell adds to an outcome what its cell has written so far, which a cell that was stopped has too.
func (a *Attempt) collectCell(s *Session, outcome *job.Outcome) error {
	var lines []byte
	request := wire.Get{In: a.layout.Private, Globs: []string{layout.CellFile}, Bytes: int64(job.MaxCellOutputs)}
	skipped, err := s.Get(request, func(_ wire.File, content io.Reader) (err error) {
		lines, err = io.ReadAll(content)
		return err
	})
	var unreadable error
	if outcome.Cell, unreadable = parseCell(lines); len(skipped) > 0 {
		unreadable = errors.New(skipped[0].Reason)
	}
	if outcome.Status != job.Failed {
		outcome.Cell.Error = nil // It is the interrupt of a cell that was stopped, and may or may not have been written yet.
	}
	if unreadable != nil {
		outcome.Notices = append(outcome.Notices, fmt.Sprintf("some of what the cell displayed cannot be read: %.200v", unreadable))
	}
	return err
}

// parseCell joins JSON Lines, each of which is a part of a result. With an error it returns the parts before that.
func parseCell(lines []byte) (*job.CellResult, error) {
	cell := new(job.CellResult)
	for line := range bytes.Lines(bytes.ToValidUTF8(lines, []byte("\uFFFD"))) {
		var part job.CellResult
		if err := json.Unmarshal(line, &part); err != nil {
			return cell, err
		}
		cell.ExecutionCount, cell.Error = cmp.Or(part.ExecutionCount, cell.ExecutionCount), cmp.Or(part.Error, cell.Error)
		cell.Outputs = append(cell.Outputs, part.Outputs...)
	}
	return cell, nil
}
