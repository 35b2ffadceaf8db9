package course

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
)

var (
	// canvasFile has the student's name, the late mark, the user id, and then the file id and the file's name, unless
	// the entry is a text or a link. A short file id is more likely part of a date.
	canvasFile = regexp.MustCompile(`^([\p{Ll}\p{Lo}\p{Lm}\pM\d_-]*?)_(LATE_|late_)?([1-9]\d*)_(?:([1-9]\d{3,})_(.+)|(?:text|link)\.html)$`)
	// canvasSuffix is what Canvas adds to a name that the student has used before.
	canvasSuffix = regexp.MustCompile(`^(.+)-[1-9]\d?(\.[^.]+)?$`)
	// copyNumber is what a browser adds to a name that is taken.
	copyNumber = regexp.MustCompile(` ?\(\d+\)`)
)

func readCanvas(f folder) (class []Work, strays []string, _ error) {
	type upload struct{ entry, id, name string }
	students, uploads, fileIDs := map[string]*Work{}, map[string][]upload{}, map[string]bool{}
	for _, entry := range f.names() {
		m := canvasFile.FindStringSubmatch(entry)
		if m == nil || !f.isFile(entry) {
			strays = append(strays, entry)
			continue
		}
		name, user, fileID := m[1], m[3], m[4]
		if students[user] == nil {
			students[user] = &Work{Name: name + "_" + user, Student: Student{ID: user, Name: name}, Files: map[string]string{}, system: canvas, lateKnown: true}
		}
		w := students[user]
		if w.Student.Name != name || fileIDs[fileID] {
			return nil, nil, nil // These numbers are no ids.
		}
		if w.Late = w.Late || m[2] != ""; fileID == "" {
			w.flag("%s is a text or a link, and is not graded", entry)
			continue
		}
		fileIDs[fileID], uploads[user] = true, append(uploads[user], upload{entry, fileID, m[5]})
	}
	if len(uploads) == 0 || f.mostlyStrays(strays) {
		return nil, nil, nil
	}
	for _, user := range slices.Sorted(maps.Keys(students)) {
		w := students[user]
		slices.SortFunc(uploads[user], func(a, b upload) int { return cmp.Or(len(b.id)-len(a.id), cmp.Compare(b.id, a.id)) })
		versions := map[string]int{}
		for _, u := range uploads[user] {
			versions[copyNumber.ReplaceAllString(canvasSuffix.ReplaceAllString(u.name, "$1$2"), "")]++
		}
		for _, u := range uploads[user] {
			own := canvasSuffix.ReplaceAllString(u.name, "$1$2")
			if plain := copyNumber.ReplaceAllString(own, ""); versions[plain] > 1 {
				own = plain
			}
			if w.Files[own] != "" {
				w.flag("%s is ignored for a later %s", u.name, own)
				continue
			}
			if w.Files[own] = f.join(u.entry); own != u.name {
				w.flag("%s is read as %s", u.name, own)
			}
		}
		class = append(class, *w)
	}
	return class, strays, nil
}
