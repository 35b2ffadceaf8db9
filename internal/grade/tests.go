package grade

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/sandtrail/sandtrail/job"
)

// maxInlineTestData is how much of a problem's test data is held in memory. The rest is read when it is uploaded.
const maxInlineTestData = 256 * job.KiB

// readTests pairs each .in file with its answer file, trying the extensions in order.
func (p *Problem) readTests(data fileTree, extensions ...string) error {
	byName, testFiles := fileTree{}, map[string]fileTree{}
	var names []string
	for name, f := range data {
		if test, inner, found := strings.Cut(name, ".files/"); found && data.has(test+".in") {
			if testFiles[test] == nil {
				testFiles[test] = fileTree{}
			}
			testFiles[test][inner] = f
			continue
		}
		base := strings.TrimSuffix(name, path.Ext(name))
		if byName[base+extension(name)] = f; extension(name) == ".in" {
			names = append(names, base)
		} else if name == base && f.size == 0 {
			// A link that cannot be followed may be to a whole folder of tests.
			if _, err := f.read(0); err != nil {
				return err
			}
		}
	}
	slices.SortFunc(names, func(a, b string) int { return slices.Compare(strings.Split(a, "/"), strings.Split(b, "/")) })
	left, room := int64(job.MaxTestData), int64(maxInlineTestData)
	read := func(f file) (text string, blob *job.Blob, err error) {
		if left -= f.size; left < 0 || len(names) > job.MaxTests {
			return "", nil, fmt.Errorf("with %s the test data passes the limit of %v in %d tests", f.name, job.MaxTestData, job.MaxTests)
		}
		var changed bool
		if f.size <= room {
			room -= f.size
			text, err = f.read(job.MaxTestData)
			normal := normaliseText(text)
			text, changed = normal, normal != text
		} else {
			blob, changed, err = f.normalisedBlob()
		}
		if changed {
			p.normalised = append(p.normalised, f.name)
		}
		return text, blob, err
	}
	for _, name := range names {
		t, input := job.Test{Name: strings.ToValidUTF8(name, "\uFFFD")}, byName[name+".in"]
		var err error
		if at := slices.IndexFunc(extensions, func(e string) bool { return byName.has(name + e) }); at >= 0 {
			t.Expected, t.ExpectedBlob, err = read(byName[name+extensions[at]])
		} else if !p.Job.Checker.Interactive {
			err = fmt.Errorf("%s has no answer; add %s", input.name, path.Base(name)+strings.Join(extensions, " or "))
		}
		if err == nil {
			t.Stdin, t.StdinBlob, err = read(input)
		}
		if err == nil && testFiles[name] != nil {
			err = readTestFiles(&t, testFiles[name], read)
		}
		if err != nil {
			return err
		}
		p.Job.Tests = append(p.Job.Tests, t)
	}
	for _, name := range byName.paths() {
		if slices.Contains(extensions, path.Ext(name)) && !byName.has(strings.TrimSuffix(name, path.Ext(name))+".in") {
			p.note("%s has no .in file, so it is not a test", byName[name].name)
		} else if strings.Contains(name, ".files/") {
			p.note("%s belongs to no test, since its folder has no .in file beside it", byName[name].name)
		}
	}
	return nil
}

func readTestFiles(t *job.Test, files fileTree, read func(file) (string, *job.Blob, error)) error {
	t.Files, t.FileBlobs = map[string]string{}, map[string]job.Blob{}
	for _, name := range files.paths() {
		switch text, blob, err := read(files[name]); {
		case err != nil:
			return err
		case blob != nil:
			t.FileBlobs[name] = *blob
		default:
			t.Files[name] = text
		}
	}
	return nil
}

// addFinalNewlines adds a missing final newline to the answers whose white space is compared, because editors differ in
// whether they write one.
func (p *Problem) addFinalNewlines() (err error) {
	for i := range p.Job.Tests {
		t, added := &p.Job.Tests[i], false
		switch checker, _ := p.Job.Checker.With(t.CheckerArgs); {
		case checker.Program != nil || !checker.SpaceChangeSensitive:
		case t.ExpectedBlob != nil:
			if added, err = addFinalNewline(t.ExpectedBlob); err != nil {
				return fmt.Errorf("the answer to %s: %w", t.Name, err)
			}
		case t.Expected != "" && !strings.HasSuffix(t.Expected, "\n"):
			t.Expected, added = t.Expected+"\n", true
		}
		if added {
			p.normalised = append(p.normalised, "the answer to "+t.Name)
		}
	}
	return nil
}
