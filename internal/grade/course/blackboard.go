package course

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"
)

var (
	// blackboardFile has the title and the username, the time of the attempt, and the file's name unless it is the receipt.
	blackboardFile = regexp.MustCompile(`^(.+?_.+?)_attempt_(\d{4}(?:-\d\d){5})(?:\.txt|_(.+))$`)
	receiptStudent = regexp.MustCompile(`^\x{FEFF}?[^:\n]+:\s*(.*) \(([^()\s]+)\)\s*(?:\n|$)`)
	receiptFile    = regexp.MustCompile(`Original filename: ([^/\\\r\n]*[^/\\\s.])\s*\n\s*Filename: ([^\r\n]*\S)`)
)

func readBlackboard(f folder) (class []Work, strays []string, _ error) {
	// An owner is the title and the username, both of which may hold underscores.
	attempts := map[string]map[time.Time][]string{}
	for _, entry := range f.names() {
		m := blackboardFile.FindStringSubmatch(entry)
		if m == nil || !f.isFile(entry) {
			strays = append(strays, entry)
			continue
		}
		at, err := time.Parse("2006-01-02-15-04-05", m[2])
		if err != nil {
			strays = append(strays, entry)
			continue
		}
		if attempts[m[1]] == nil {
			attempts[m[1]] = map[time.Time][]string{}
		}
		attempts[m[1]][at] = append(attempts[m[1]][at], entry)
	}
	if f.mostlyStrays(strays) {
		return nil, nil, nil
	}
	owners := slices.Sorted(maps.Keys(attempts))
	title := commonPrefix(owners, '_')
	for _, owner := range owners {
		latest := slices.MaxFunc(slices.Collect(maps.Keys(attempts[owner])), time.Time.Compare)
		w := Work{Name: owner, Files: map[string]string{}, system: blackboard, submitted: latest}
		if n := len(attempts[owner]); n > 1 {
			w.flag("only the latest of %d attempts is graded", n)
		}
		if err := f.readAttempt(&w, attempts[owner][latest]); err != nil {
			return nil, nil, err
		}
		if w.Student.ID == "" {
			w.Student.ID = strings.TrimPrefix(owner, title)
			if strings.Count(owner, "_") > 1 {
				w.flag("no receipt names the student, so the username is taken to be %s", w.Student.ID)
			}
		}
		class = append(class, w)
	}
	return class, strays, nil
}

// readAttempt adds an attempt's files to the work, and what its receipt says of them and of the student.
func (f folder) readAttempt(w *Work, entries []string) error {
	originals := map[string]string{}
	// The receipt sorts before the files that it lists.
	for _, entry := range entries {
		if own := blackboardFile.FindStringSubmatch(entry)[3]; own != "" {
			if original := originals[entry]; original != "" && w.Files[original] == "" {
				own = original
			}
			if w.Files[own] != "" {
				w.flag("%s is ignored for another %s", entry, own)
			} else {
				w.Files[own] = f.join(entry)
			}
			continue
		}
		receipt, err := f.Read(f.join(entry))
		if err != nil {
			return fmt.Errorf("read Blackboard's receipt: %w", err)
		}
		if m := receiptStudent.FindStringSubmatch(receipt); m != nil && strings.HasSuffix(w.Name, "_"+m[2]) {
			w.Student = Student{ID: m[2], Name: m[1]}
		}
		for _, m := range receiptFile.FindAllStringSubmatch(receipt, -1) {
			originals[m[2]] = m[1]
		}
	}
	return nil
}
