package course

import (
	"path"
	"slices"
	"strings"
)

// readClassroom takes only clones, because the folders of a plain class may be named alike too.
func readClassroom(f folder) (class []Work, strays []string, _ error) {
	clones := slices.DeleteFunc(f.names(), func(entry string) bool { return !f.IsClone(f.join(entry)) })
	// `gh classroom clone` puts the clones in a folder ASSIGNMENT-submissions.
	prefix, named := strings.CutSuffix(path.Base(f.path), "submissions")
	if named = named && strings.HasSuffix(prefix, "-") && strings.HasPrefix(commonPrefix(clones, '-'), prefix); !named {
		prefix = commonPrefix(clones, '-')
	}
	for _, entry := range f.names() {
		login, fits := strings.CutPrefix(entry, prefix)
		if !fits || login == "" || !slices.Contains(clones, entry) {
			strays = append(strays, entry)
			continue
		}
		w := Work{Name: entry, Student: Student{ID: login}, Files: f.files(entry), system: classroom}
		if !named && len(clones) == 1 && strings.Count(entry, "-") > 1 {
			w.flag("the login is taken to be %s", login)
		}
		class = append(class, w)
	}
	// A single clone is a class only if it is all that a folder holds, and that folder is no repository itself.
	if prefix == "" || f.mostlyStrays(strays) || len(class) == 1 && !named && (len(strays) > 0 || f.path == "" || f.IsClone(f.path)) {
		return nil, nil, nil
	}
	return class, strays, nil
}
