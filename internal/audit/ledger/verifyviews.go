package ledger

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/sandtrail/sandtrail/job"
)

func (p *jobRange) checkViews(ctx context.Context) error {
	for _, v := range views {
		if err := p.checkView(ctx, v); err != nil {
			return fmt.Errorf("read %s: %w", v.name, err)
		}
	}
	return nil
}

func (p *jobRange) checkView(ctx context.Context, v view) error {
	type rowKey struct {
		id  job.ID
		key [3]value
	}
	keyOf := func(h *jobHistory, e *event) rowKey {
		key := rowKey{id: h.id}
		for i, name := range v.key {
			key.key[i] = v.columns[name](h, e)
		}
		return key
	}
	expected := map[rowKey]*event{}
	for _, h := range p.order {
		for _, e := range v.rows(h) {
			expected[keyOf(h, e)] = e
		}
	}
	// This mode has every column sent as text.
	rows, err := p.tx.Query(ctx, "SELECT * FROM "+v.name+p.where, append([]any{pgx.QueryExecModeExec}, p.args...)...)
	if err != nil {
		return err
	}
	defer rows.Close()
	var names []string
	for rows.Next() {
		if names == nil {
			for _, field := range rows.FieldDescriptions() {
				if names = append(names, field.Name); v.columns[field.Name] == nil {
					return fmt.Errorf("no event known to this program covers its column %s", field.Name)
				}
			}
			if len(names) != len(v.columns) {
				return errors.New("it lacks some of its columns")
			}
		}
		cells := rows.RawValues()
		cell := func(i int) value { return value{string(cells[i]), cells[i] != nil} }
		var key rowKey
		if key.id, err = job.ParseID(cell(slices.Index(names, "job_id")).text); err != nil {
			return err
		}
		for i, name := range v.key {
			key.key[i] = cell(slices.Index(names, name))
		}
		e := expected[key]
		if e == nil {
			p.problem(key.id, "%s shows a row for it that no event records", v.name)
			continue
		}
		delete(expected, key)
		h := p.histories[key.id]
		for i, name := range names {
			if want := v.columns[name](h, e); want.set != (cells[i] != nil) || want.text != string(cells[i]) {
				p.problem(key.id, "%s shows %s %v, but the ledger has %v", v.name, name, cell(i), want)
			}
		}
	}
	if rows.Err() != nil || len(expected) == 0 {
		return rows.Err()
	}
	for _, h := range p.order {
		for _, e := range v.rows(h) {
			if expected[keyOf(h, e)] != nil {
				delete(expected, keyOf(h, e))
				p.problem(h.id, "%s lacks the row of its %s event", v.name, e.Kind)
			}
		}
	}
	return nil
}
