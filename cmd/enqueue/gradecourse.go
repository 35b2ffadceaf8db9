package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2/maybe"
	"github.com/spf13/cobra"

	"github.com/sandtrail/sandtrail/internal/cli"
	"github.com/sandtrail/sandtrail/internal/grade"
	"github.com/sandtrail/sandtrail/internal/grade/course"
	"github.com/sandtrail/sandtrail/internal/lib/escape"
)

// courseRun holds the flags that concern a class, and what was read from the files that they name.
type courseRun struct {
	roster, upload, columnName, adjustments, only string

	// class is nil for a model's samples.
	class  *grade.Class
	column *course.Column
}

// addCourseFlags adds the flags for a class, and has the command read assignment.yaml. RunE must be set.
func (g *gradeRun) addCourseFlags(command *cobra.Command) {
	c := &g.course
	g.flags.StringVar(&c.roster, "roster", "", "the course system's export of its gradebook, a CSV `file`")
	g.flags.StringVar(&c.upload, "upload", "", "write the roster to this `file`, with --column filled in")
	g.flags.StringVar(&c.columnName, "column", "", "with --upload: the `name` of the assignment's column")
	g.flags.StringVar(&c.adjustments, "adjustments", "", "a YAML `file` of late penalties, extensions and overrides")
	g.flags.StringVar(&c.only, "only", "", "grade and print one `student`, by id, name or submission")
	for _, name := range []string{"roster", "upload", "adjustments", "harness"} {
		_ = g.flags.SetAnnotation(name, pathAnnotation, []string{"true"})
	}
	// Cobra checks which flags go together between the two steps, and so sees those of the file too.
	var rest []string
	command.PreRunE = func(command *cobra.Command, args []string) (err error) {
		typedColumn := g.flags.Changed("column")
		if rest, err = g.readAssignmentFile(command, args); err != nil {
			return err
		}
		switch {
		case g.harness == "" && grade.IsTaskFile(rest[0]):
			return g.rejectFlags("samples", "roster", "upload", "column", "adjustments", "only")
		case typedColumn && c.upload == "":
			return errors.New("--column needs --upload, the file to write")
		case g.flags.Changed("only") && c.only == "":
			return errors.New("--only needs a student's id, name or submission")
		}
		return c.open()
	}
	run := command.RunE
	command.RunE = func(command *cobra.Command, _ []string) error { return run(command, rest) }
}

// open reads and checks the files, so that a fault in them is reported before anything is graded.
func (c *courseRun) open() error {
	c.class = &grade.Class{Only: c.only}
	if c.roster != "" {
		data, err := os.ReadFile(c.roster)
		if err == nil {
			c.class.Roster, err = course.ReadRoster(c.roster, data)
		}
		if err != nil {
			return fmt.Errorf("--roster: %w", err)
		}
	}
	if c.adjustments != "" {
		data, err := os.ReadFile(c.adjustments)
		if err == nil {
			c.class.Policy, err = course.ReadPolicy(c.adjustments, data)
		}
		if err != nil {
			return fmt.Errorf("--adjustments: %w", err)
		}
	}
	if c.upload == "" {
		return nil
	}
	return c.checkUpload()
}

func (c *courseRun) checkUpload() (err error) {
	if c.roster == "" {
		return errors.New("--upload needs --roster, the gradebook that it fills in")
	} else if c.column, err = c.class.Roster.Column(c.columnName); err != nil {
		return fmt.Errorf("--column: %w", err)
	}
	if target, err := os.Stat(c.upload); err == nil {
		if !target.Mode().IsRegular() {
			return fmt.Errorf("--upload: %s is not a regular file", c.upload)
		}
		for _, input := range []string{c.roster, c.adjustments} {
			if info, err := os.Stat(input); err == nil && os.SameFile(info, target) {
				return fmt.Errorf("--upload would overwrite %s; name another file", input)
			}
		}
	}
	trial, err := os.CreateTemp(filepath.Dir(c.upload), ".upload-")
	if err != nil {
		return fmt.Errorf("--upload: %s cannot be written: %w", c.upload, errors.Unwrap(err))
	}
	return errors.Join(trial.Close(), os.Remove(trial.Name()))
}

// withUpload returns a printer that also writes the upload file, once it has every row.
func (c *courseRun) withUpload(rows rowPrinter) rowPrinter {
	if c.column == nil {
		return rows
	}
	var grades []course.Grade
	add := func(r grade.Row) {
		grades = append(grades, r.Grade())
		rows.add(r)
	}
	return rowPrinter{add, func() error { return errors.Join(rows.close(), c.writeUpload(grades)) }}
}

func (c *courseRun) writeUpload(grades []course.Grade) error {
	file, notes, err := c.column.Fill(grades)
	if err == nil {
		err = maybe.WriteFile(c.upload, file, 0o600)
	}
	if err != nil {
		return fmt.Errorf("write %s: %w", c.upload, err)
	}
	for _, note := range notes {
		cli.Notify("%s", escape.Text(note))
	}
	cli.Notify("wrote %s", c.upload)
	return nil
}
