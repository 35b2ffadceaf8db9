package course

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
)

// moodleEntry has the student's name, the participant number and the kind of submission. In a download without
// folders, the file's own name follows.
var moodleEntry = regexp.MustCompile(`^(.*?)_(\d+)_assignsubmission_([a-z]+)(?:_(.*))?$`)

func readMoodle(f folder) (class []Work, strays []string, _ error) {
	students := map[string]*Work{}
	for _, entry := range f.names() {
		m := moodleEntry.FindStringSubmatch(entry)
		if m == nil {
			strays = append(strays, entry)
			continue
		}
		name, participant, kind := m[1], m[2], m[3]
		if students[participant] == nil {
			students[participant] = &Work{Name: name + "_" + participant, Student: Student{ID: participant, Name: name}, Files: map[string]string{}, system: moodle}
		}
		w, files := students[participant], f.files(entry)
		if kind != "file" {
			w.flag("its %s submission is not graded", kind)
			continue
		} else if f.isFile(entry) {
			files = map[string]string{cmp.Or(m[4], entry): f.join(entry)}
		}
		for _, own := range slices.Sorted(maps.Keys(files)) {
			if w.Files[own] != "" {
				w.flag("%s is ignored for %s", files[own], w.Files[own])
			} else {
				w.Files[own] = files[own]
			}
		}
	}
	if f.mostlyStrays(strays) {
		return nil, nil, nil
	}
	for _, w := range students {
		class = append(class, *w)
	}
	return class, strays, nil
}
