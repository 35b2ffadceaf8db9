package grade

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"fmt"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/sandtrail/sandtrail/internal/dev/testenv"
	"github.com/sandtrail/sandtrail/internal/grade/unit"
	"github.com/sandtrail/sandtrail/job"
)

func plainTar(t testing.TB, files ...string) string {
	var archive bytes.Buffer
	packer := tar.NewWriter(&archive)
	for ; len(files) > 0; files = files[2:] {
		header := &tar.Header{Name: files[0], Size: int64(len(files[1]))}
		if target, linked := strings.CutPrefix(files[1], link); linked {
			header = &tar.Header{Name: files[0], Typeflag: tar.TypeSymlink, Linkname: target}
		} else if target, linked := strings.CutPrefix(files[1], hardLink); linked {
			header = &tar.Header{Name: files[0], Typeflag: tar.TypeLink, Linkname: target}
		}
		testenv.Must(t, packer.WriteHeader(header))
		fmt.Fprint(packer, files[1][:header.Size])
	}
	testenv.Must(t, packer.Close())
	return archive.String()
}

func tarball(t testing.TB, files ...string) string {
	var archive bytes.Buffer
	compressed := gzip.NewWriter(&archive)
	fmt.Fprint(compressed, plainTar(t, files...))
	testenv.Must(t, compressed.Close())
	return archive.String()
}

// entryOf returns the entry of one submission to a problem of one test.
func entryOf(t *testing.T, files ...string) (only Entry) {
	tree, _, err := openTree(folder(t, files...), false)
	testenv.Must(t, err)
	for only = range open(t, folder(t, "1.in", "", "1.ans", "")).Assign([]Submission{{files: tree}}).entries {
		if only.skipErr == nil {
			testenv.Must(t, only.Job.Validate())
		}
	}
	return only
}

func TestWhatStudentsHandIn(t *testing.T) {
	const cMain, guarded = "int main() {}", "if __name__ == '__main__': pass"
	nested := zipped(t, "a.py", "1")
	for range maxArchiveDepth {
		nested = zipped(t, "again.zip", nested)
	}
	for _, c := range []struct {
		want  string
		files []string
	}{
		{"a.py []", []string{"report.pdf", "", "x.zip", zipped(t, "hw/y.tar.gz", tarball(t, "./hw/a.py", "1", "./hw/._a.py", "x"))}},
		{"a.py [old.zip was not opened", []string{"a.py", "1", "old.zip", zipped(t, "a.py", "2")}},
		{"a.py []", []string{"unpacked-by-the-browser.tar.gz", plainTar(t, "a.py", "1")}},
		{"a.py []", []string{"renamed.zip", tarball(t, "a.py", "1")}},
		{"a.py []", []string{"renamed.tgz", zipped(t, "a.py", "1")}},
		{"x.zip is not a zip or a tar archive, or is incomplete", []string{"x.zip", zipped(t, "a.py", "1")[:40]}},
		{"hw.py []", []string{"hw.py", "1", "myenv/pyvenv.cfg", "", "myenv/bin/python", link + "/usr/bin/python3", "myenv/lib/pip/__main__.py", "1"}},
		{"hw.py []", []string{"hw.py", "1", "pyvenv.cfg", ""}},
		{"a.py []", []string{"lists-its-top.zip", zipped(t, "/", "", "a.py", "1")}},
		{"more than 4 archives", []string{"x.zip", nested}},
		{"leads out of its folder", []string{"x.tgz", tarball(t, "../a.py", "1")}},
		{"only zip and tar archives can be opened", []string{"x.rar", ""}},
		{"hw.ipynb []", []string{"hw.ipynb", `{"cells": [{"cell_type": "code", "source": "import util"}]}`, "util.py", "x = 1"}},
		{"main.py [main.py was run, and not other.py]", []string{"main.py", "1", "other.py", "2"}},
		{"hw.py [hw.ipynb was not run", []string{"hw.ipynb", "{", "hw.py", "1"}},
		{`hw.ipynb is a notebook in "R"`, []string{"hw.ipynb", `{"metadata": {"kernelspec": {"language": "R"}}}`}},
		{"hw.py [hw.py was run, and not setup.py]", []string{"hw.py", "print(1)", "test_hw.py", "import hw\n" + guarded, "tests/main.py", guarded, "setup.py", "setup()"}},
		{"CalcTester.java []", []string{"Calc.java", "class Calc {}", "CalcTester.java", "class CalcTester { void main() {} }"}},
		{"hw/a.py [other/b.py was left out", []string{"hw/a.py", guarded, "other/b.py", "1"}},
		{"a.c [Makefile was not used", []string{"a.c", cMain, "Makefile", ""}},
		{"a.c [tests/all.c was not compiled", []string{"a.c", cMain, "tests/all.c", cMain, "cmake-build-debug/id.c", cMain}},
	} {
		e := entryOf(t, c.files...)
		if got := fmt.Sprint(e.entry, " ", e.flags, " ", e.skipErr); !strings.Contains(got, c.want) {
			t.Errorf("got %s, want %s", got, c.want)
		}
	}
	same(t, entryOf(t, "a.py", "print('caf\xe9 \x80')").Job.Code, "print('café €')")
	same(t, entryOf(t, "a.py", "# coding: latin-1\n'\xe9'").Job.Code, "# coding: latin-1\n'\xe9'")
}

func TestAClassInSeveralLanguagesIsNotOneProgram(t *testing.T) {
	all, err := languages.Collect([]string{folder(t, "b.py", "1", "a/main.go", "func main() {}", "a/main_test.go", "")}, nil)
	if err != nil || len(all) != 2 {
		t.Errorf("got %+v, %v", all, err)
	}
}

func TestTheNoteHasTheFirstCompilerError(t *testing.T) {
	for output, want := range map[string]string{
		"# command-line-arguments\n./main.go:3:2: declared and not used: x\n":                 "./main.go:3:2: declared and not used: x",
		"/sandbox/main.f90:2:7:\n\n  2 | x = \n    |  1\nError: Invalid character at (1)\n":   "main.f90:2:7: Error: Invalid character at (1)",
		"File \"main.ml\", line 1, characters 0-1:\n1 | x\nError: Unbound value x\n":          `File "main.ml", line 1, characters 0-1: Error: Unbound value x`,
		"\n/sandbox/main.hs:2:30: error: [GHC-88464]\n    Variable not in scope: y\n":         "main.hs:2:30: error: [GHC-88464] Variable not in scope: y",
		"main.pas(1,7) Error: Identifier not found \"x\"\nmain.pas(1,26) Fatal: There were 1": `main.pas(1,7) Error: Identifier not found "x"`,
	} {
		same(t, firstCompilerError(output), want)
	}
}

func TestATarballIsRefusedAtItsLimit(t *testing.T) {
	bomb := tarball(t, "venv/zeros", strings.Repeat("0", 2000))
	if _, err := unpack("x.tar.gz", strings.NewReader(bomb), int64(len(bomb)), job.KiB, false); !strings.Contains(fmt.Sprint(err), "past the limit of 1KiB") {
		t.Error(err)
	}
}

// In each source, what is between « and » is a prompt.
var prompted = [][2]string{
	{"a.c", `«printf("Enter a: ");» fflush(stdout); /* read */ scanf("%d", &a);`},
	{"a.c", `«printf("Number %d? ", i);» int n; if (scanf("%d", &n) != 1) {}`},
	{"a.c", `«puts("Please give a name");» fgets(s, 9, stdin);`},
	{"a.c", `printf("Sum: %d\n", s); scanf("%d", &a); printf("Result: "); printf("%d", a); // printf("a: "); scanf("");`},
	{"a.c", `puts("Results:"); scanf("%d", &a);`},
	{"a.cpp", `«std::cout << "x = " << std::flush;» std::cin >> x; cout << "Sum: " << s << endl; cin >> x;`},
	{"A.java", `«System.out.print("Enter number " + i + ": ");» Scanner in = new Scanner(System.in); int a = in.nextInt();`},
	{"A.java", `System.out.println("Total: " + t); a = in.nextInt(); System.out.println("Results:"); for (;;) { in.next(); }`},
}

func TestPrompts(t *testing.T) {
	withoutPrompts := newPromptRemover([]job.Test{{Expected: "Results:\n2"}}).withoutPrompts
	for _, c := range prompted {
		want := c[1]
		if before, rest, found := strings.Cut(want, "«"); found {
			want = before + ";" + rest[strings.Index(rest, "»")+len("»"):]
		}
		got, _ := withoutPrompts(c[0], strings.NewReplacer("«", "", "»", "").Replace(c[1]))
		same(t, got, want)
	}
	got, count := withoutPrompts("a.py", "if 1:\n    print('How many?')\n    n = input()\nprint('a', n)\nx = input(f'{n}: ') + 'input(1)' + o.input(2)  # input(3)")
	same(t, fmt.Sprint(count, got), "2if 1:\n    pass\n    n = input()\nprint('a', n)\nx = (lambda *_: input())(f'{n}: ') + 'input(1)' + o.input(2)  # input(3)")
}

func TestTakingOutPromptsKeepsEveryLine(t *testing.T) {
	pieces := []string{"\n", ";", `"`, "'", "(", ")", "printf(", `"a: "`, "scanf(", "input(", "print(", "cout <<", "//", "#", "/*", "*/", " "}
	rapid.Check(t, func(t *rapid.T) {
		source := strings.Join(rapid.SliceOf(rapid.SampledFrom(pieces)).Draw(t, "source"), "")
		got, count := promptRemover{}.withoutPrompts(rapid.SampledFrom([]string{"a.c", "a.py"}).Draw(t, "name"), source)
		if strings.Count(got, "\n") != strings.Count(source, "\n") || count == 0 && got != source {
			t.Fatalf("got %q", got)
		}
	})
}

func TestWhichTestsAreHidden(t *testing.T) {
	for name, want := range map[string]bool{
		"secret/1": true, "a/Hidden/1": true, "hidden-tests/1": true, "HiddenTests/1": true, "private/1": true, "hidden1": true, "2_hidden": true,
		"sample/1": false, "secretary/1": false,
	} {
		if hiddenName.MatchString(name) != want {
			t.Errorf("%s: want %v", name, want)
		}
	}
	for name, want := range map[string]bool{
		"secret/test_a.py": true, "tests/Private/test_a.py": true, "hidden_tests/test_a.py": true, "tests-hidden/a/A.java": true,
		"secret_santa/names.txt": false, "test_hidden.py": false,
	} {
		if unit.InHiddenFolder(name) != want {
			t.Errorf("%s in a harness: want %v", name, want)
		}
	}
}

func TestPlainFolders(t *testing.T) {
	describe := func(files ...string) (text string) {
		p, err := OpenProblem(folder(t, files...), languages, nil)
		if err != nil {
			return err.Error()
		}
		for _, test := range p.Job.Tests {
			text += fmt.Sprintf("%s:%s>%s*%s ", test.Name, test.Stdin, test.Expected, formatScore(test.Score))
		}
		return text + strings.Join(p.Notes, " ")
	}
	for want, files := range map[string][]string{
		"1:a>b* ":                    {"Input1.TXT", "a", "output1.txt", "b", "main.txt", ""},
		"00:a>b* ":                   {"input/input00.txt", "a", "output/output00.txt", "b"},
		"hidden/big:a>b* ":           {"hidden/big_in.txt", "a", "hidden/big_expected.txt", "b"},
		"input2.txt has no answer":   {"input1.txt", "", "output1.txt", "", "input2.txt", ""},
		"a/1:>*15 a/2:>*15 a/3:>*4 ": {"a/1.in", "", "a/1.out", "", "a/2.in", "", "a/2.out", "", "a/3.in", "", "a/3.out", "", "a/3.yaml", "max_score: 4", "a/test_group.yaml", "max_score: 30"},
		"max_score must be a number": {"1.in", "", "1.out", "", "test_group.yaml", "max_score: many"},
		"weight is not supported":    {"1.in", "", "1.out", "", "1.yaml", "weight: 2"},
	} {
		if got := describe(files...); !strings.Contains(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
