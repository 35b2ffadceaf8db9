package course

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"golang.org/x/text/unicode/norm"
)

// Download is a set of files that may have come from a course system.
type Download struct {
	// Paths are those of all files. They are relative, and separated by slashes.
	Paths []string
	// Read returns the text of one of them.
	Read func(path string) (string, error)
	// IsClone reports whether a folder is a Git repository.
	IsClone func(folder string) bool
}

// folder is the level of a download at which students are looked for.
type folder struct {
	Download
	path string
	// entries has, for each file or folder directly inside, the paths of its files.
	entries map[string][]string
}

// A layout reads one system's download. It returns the entries that it did not understand, and no work if the folder
// is not of its kind.
type layout func(folder) (class []Work, strays []string, err error)

// Recognise returns each student's work, or nothing if the files are not a course system's download. It looks inside
// enclosing folders. An entry that fits no student comes last, as flagged work without a student.
func (d Download) Recognise() ([]Work, error) {
	for f := d.open(""); len(f.entries) > 0; {
		for _, read := range []layout{readGradescope, readMoodle, readBlackboard, readCanvas, readClassroom} {
			if class, strays, err := read(f); err != nil {
				return nil, err
			} else if len(class) > 0 {
				return f.finish(class, strays), nil
			}
		}
		names := f.names()
		if len(names) > 1 || f.isFile(names[0]) {
			break
		}
		f = d.open(f.join(names[0]))
	}
	return nil, nil
}

// open leaves out hidden entries, as the reading of a plain class folder does.
func (d Download) open(dir string) folder {
	f := folder{d, dir, map[string][]string{}}
	for _, name := range d.Paths {
		if rest, inside := strings.CutPrefix(name, strings.TrimPrefix(dir+"/", "/")); inside {
			if top, _, _ := strings.Cut(rest, "/"); !strings.HasPrefix(top, ".") {
				f.entries[top] = append(f.entries[top], name)
			}
		}
	}
	return f
}

func (f folder) names() []string { return slices.Sorted(maps.Keys(f.entries)) }

func (f folder) join(entry string) string { return path.Join(f.path, entry) }

func (f folder) isFile(entry string) bool { return slices.Contains(f.entries[entry], f.join(entry)) }

// files returns an entry's files, by their paths inside it.
func (f folder) files(entry string) map[string]string {
	files := map[string]string{}
	for _, name := range f.entries[entry] {
		if inner, inside := strings.CutPrefix(name, f.join(entry)+"/"); inside {
			files[inner] = name
		} else {
			files[entry] = name
		}
	}
	return files
}

// mostlyStrays tells a plain folder in which some names happen to fit from a download to which something was added.
func (f folder) mostlyStrays(strays []string) bool { return 2*len(strays) > len(f.entries) }

func (f folder) finish(class []Work, strays []string) []Work {
	slices.SortStableFunc(class, func(a, b Work) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Student.Email, b.Student.Email))
	})
	for _, entry := range strays {
		w := Work{Name: entry, Files: f.files(entry)}
		w.flag("it fits no student of the %s download", class[0].system)
		class = append(class, w)
	}
	taken := map[string]bool{}
	for i := range class {
		w := &class[i]
		// The record knows a row by its name, which two ids that are alike or a stray entry could make ambiguous.
		name := path.Clean(f.join(strings.ReplaceAll(w.Name, "/", "_")))
		w.Name = name
		for n := 2; taken[w.Name]; n++ {
			w.Name = fmt.Sprintf("%s (%d)", name, n)
		}
		taken[w.Name] = true
		w.Student.ID = strings.ToValidUTF8(w.Student.ID, "\uFFFD")
		w.Student.Name = norm.NFC.String(strings.ToValidUTF8(w.Student.Name, "\uFFFD"))
	}
	return class
}

// commonPrefix returns the prefix ending in separator that most names share, and of those the longest.
func commonPrefix(names []string, separator byte) (best string) {
	counts := map[string]int{}
	for _, name := range names {
		for i := 1; i < len(name)-1; i++ {
			if prefix := name[:i+1]; name[i] == separator {
				if counts[prefix]++; cmp.Or(counts[prefix]-counts[best], len(prefix)-len(best)) > 0 {
					best = prefix
				}
			}
		}
	}
	return best
}
