package grade

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sandtrail/sandtrail/internal/dev/testenv"
	"github.com/sandtrail/sandtrail/job"
)

// FuzzArchive checks that whatever an archive holds, its files have paths inside it and fit its limit together.
func FuzzArchive(f *testing.F) {
	files := []string{"top/a.py", "print(1)", `top\b/../c`, "", "top/link", link + "a.py", "top/.git/HEAD", ""}
	for _, seed := range []string{
		zipped(f, files...), tarball(f, files...), plainTar(f, files...), zipped(f, ".", "a", "b", ""), plainTar(f, ".", "a", "b", ""),
		plainTar(f, "a", strings.Repeat("0", 400), "b", hardLink+"a", "c", hardLink+"a"), plainTar(f, "a", "1", "b", hardLink+"a"),
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, archive []byte) {
		const limit = job.KiB
		tree, err := unpack("x.zip", strings.NewReader(string(archive)), int64(len(archive)), limit, false)
		if err != nil {
			if !strings.HasPrefix(err.Error(), "x.zip") {
				t.Fatalf("the error does not name the archive: %v", err)
			}
			return
		}
		var total int64
		for name, file := range tree {
			if !fs.ValidPath(name) || name == "." || !strings.HasSuffix(file.name, "/"+name) {
				t.Fatalf("%q, shown as %q, is no path in the archive", name, file.name)
			} else if content, err := file.read(limit); err == nil && int64(len(content)) != file.size {
				t.Fatalf("%s has %d bytes, and not %d", name, len(content), file.size)
			} else if total += file.size; total > int64(limit) {
				t.Fatalf("with %s it has %d bytes", name, total)
			}
		}
	})
}

// FuzzDownload grades a zip as far as that needs no fleet. Names and contents alternate in its text, parted by |.
// Whatever one student handed in, the others are graded, no file goes to two students, and each row can be recorded.
func FuzzDownload(f *testing.F) {
	for _, seed := range []string{
		"one_101_9001_main.py|import calc|one_101_9002_calc-1.py|1|two_LATE_102_9003_a (1).c|int main() {}|two_102_text.html||notes.txt|",
		"x/A B_501_assignsubmission_file_/src/A.java|package a; class A { void main() {} }|x/A B_501_assignsubmission_file_/B.java|class B {}|x/C_502_assignsubmission_file_a.ipynb|" +
			`{"cells":[{"cell_type":"code","source":["1"]}]}|x/C_502_assignsubmission_onlinetext_/a.html|`,
		"H_s_1_attempt_2026-10-01-11-00-00.txt|Name: A (s_1)\nOriginal filename: a.py\nFilename: H_s_1_attempt_2026-10-01-11-00-00_b.py|H_s_1_attempt_2026-10-01-11-00-00_b.py|1|H_t_attempt_2026-10-01-11-00-00_c.sh|1",
		"submission_metadata.yml|submission_1:\n  :submitters:\n  - {':sid': 1, ':name': A}\n  - {':email': b}\n  :created_at: 2026-10-01 10:00:00.0 Z|submission_1/a.py|1",
		"hw-a/.git/HEAD||hw-a/src/a.c|#include \"b.h\"\nint main() {}|hw-a/include/b.h||hw-a/Makefile||hw-b/.git/HEAD||hw-b/a.py|" + link + "b.py",
		"one_101_9001_a.py|1|one_101/a.py|2",
		"submission_metadata.yml|s: {':submitters': [{':sid': 1, ':email': a}, {':sid': 1, ':email': b}]}|s/a.py|1",
		"a.py|1|b/main.py|2|b/env/pyvenv.cfg||c.zip|",
	} {
		f.Add(seed)
	}
	problem, err := OpenProblem(folder(f, "1.in", "", "1.ans", ""), languages, nil)
	testenv.Must(f, err)
	problem.IgnorePrompts = true
	download := filepath.Join(f.TempDir(), "download.zip")
	f.Fuzz(func(t *testing.T, text string) {
		files := strings.Split(text, "|")
		if files = files[:len(files)/2*2]; len(text) > 1<<15 || strings.Contains(text, "/|") {
			return // The zip writer refuses a long name, and content for a folder.
		}
		testenv.Must(t, os.WriteFile(download, []byte(zipped(t, files...)), 0o600))
		all, err := problem.Collect([]string{download})
		if err != nil {
			if !strings.HasPrefix(err.Error(), download) {
				t.Fatalf("the error does not name the download: %v", err)
			}
			return
		}
		owners, names := map[string]Submission{}, map[string]bool{}
		for _, s := range all {
			for _, file := range s.files {
				if other, taken := owners[file.name]; taken && (s.work.Group == "" || s.work.Group != other.work.Group) {
					t.Fatalf("%s is both %s's and %s's", file.name, other.Name, s.Name)
				}
				owners[file.name] = s
			}
			// The record, the feedback and the report of copies all know a row by this name.
			if names[s.Name] {
				t.Fatalf("two submissions are named %s", s.Name)
			}
			names[s.Name] = true
		}

		assignment := problem.Assign(all)
		assignment.Class = &Class{}
		run, err := assignment.Prepare()
		testenv.Must(t, err)
		for _, record := range run.records() {
			testenv.Must(t, record.Validate())
		}
		feedback := newFeedback("tests")
		for _, row := range run.rows {
			if name := feedback.fileName(row); name != filepath.Base(name) || len(name) > 255 || name[0] == '.' {
				t.Fatalf("the feedback goes to %q", name)
			}
		}
	})
}
