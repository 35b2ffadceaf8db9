// Package course reads what course systems export: downloads of submissions, and rosters. It also reads a teacher's
// adjustments, and fills in a roster for upload. It opens no files and runs nothing.
package course

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"golang.org/x/text/unicode/norm"
)

type system string

const (
	canvas     system = "Canvas"
	moodle     system = "Moodle"
	blackboard system = "Blackboard"
	gradescope system = "Gradescope"
	classroom  system = "GitHub Classroom"
)

// Student is a person, as far as the download and the roster tell.
type Student struct {
	ID    string `json:"id,omitempty"`
	Name  string `json:"name,omitempty"`
	Email string `json:"email,omitempty"`
}

// String gives the name and the id.
func (s Student) String() string {
	if s.Name == "" || s.ID == "" {
		return s.Name + s.ID
	}
	return fmt.Sprintf("%s (%s)", s.Name, s.ID)
}

// Work is what one student handed in, or failed to. The work of a plain folder has only a Name.
type Work struct {
	// Name is the submission's path, and is empty if Missing. It need not be the path of a file.
	Name string
	// Student is zero if the work is nobody's that we know of.
	Student Student
	// Files maps the names that the student gave to paths in the download.
	Files map[string]string
	// Group is the same for all who handed in this work together, and otherwise empty.
	Group         string
	Late, Missing bool
	// Flags tell the teacher of what was guessed or ignored.
	Flags       []string
	Adjustments Adjustments

	system system
	// submitted is zero if the download does not tell. Blackboard's is a wall clock time, held as UTC.
	submitted time.Time
	// lateKnown says that the course system has judged Late itself. lateBy is zero unless it also said by how much.
	lateKnown bool
	lateBy    time.Duration
	// listed is the student's row of the roster, if any.
	listed *rosterRow
}

// String names the student, or else the submission.
func (w Work) String() string { return cmp.Or(w.Student.String(), w.Name) }

func (w *Work) flag(format string, args ...any) {
	w.Flags = append(w.Flags, fmt.Sprintf(format, args...))
}

// fold makes text comparable whatever its letter case, and however a file system composed its accents.
func fold(text string) string { return strings.ToLower(norm.NFC.String(strings.TrimSpace(text))) }

// stem is a path's last element without its extension.
func stem(name string) string { return strings.TrimSuffix(path.Base(name), path.Ext(name)) }

// Find returns the position of the one student that text names: by id, email, name or submission, or else by some
// words of the name.
func Find(class []Work, text string) (int, error) {
	return find(class, text, hasID, isCalled, func(w Work, text string) bool {
		words := func(s string) []string { return strings.Fields(strings.ReplaceAll(s, ",", " ")) }
		name := words(fold(w.Student.Name))
		return len(words(text)) > 0 && !slices.ContainsFunc(words(text), func(word string) bool { return !slices.Contains(name, word) })
	})
}

func hasID(w Work, text string) bool { return fold(w.Student.ID) == text }

func isCalled(w Work, text string) bool {
	return fold(w.Student.Email) == text || fold(w.Student.Name) == text ||
		w.Name != "" && slices.Contains([]string{fold(w.Name), fold(path.Base(w.Name)), fold(stem(w.Name))}, path.Clean(text))
}

// find uses the first of the tests that anyone passes. They get the text folded.
func find(class []Work, text string, tests ...func(Work, string) bool) (int, error) {
	folded := fold(text)
	for _, matches := range tests {
		var found []Work
		at := -1
		for i, w := range class {
			if folded != "" && matches(w, folded) {
				found, at = append(found, w), i
			}
		}
		if len(found) == 1 {
			return at, nil
		} else if len(found) > 1 {
			return -1, fmt.Errorf("%q could be any of %s", text, listWork(found))
		}
	}
	return -1, fmt.Errorf("there is no student %q; there are %s", text, listWork(class))
}

func listWork(class []Work) string {
	var names []string
	for _, w := range class {
		names = append(names, w.String())
	}
	return list(names)
}

// list joins as many names as a message has room for.
func list(names []string) string {
	const most = 12
	if len(names) > most {
		return fmt.Sprintf("%s; and %d more", strings.Join(names[:most], "; "), len(names)-most)
	}
	return strings.Join(names, "; ")
}
