package dataset

import (
	"strings"
	"testing"

	"pgregory.net/rapid"
)

// In these tests ~ stands for a backtick.
func backticks(text string) string { return strings.ReplaceAll(text, "~", "`") }

func TestTheBlockThatIsChosen(t *testing.T) {
	const f = "def f(): 1\n"
	for _, text := range []string{
		"Here's it: ~~~python\n" + f + "~~~",
		"~~~Python title=x\r\n" + f + "~~~\r\n",
		"Cut short:\n~~~python\n" + f,
		"~~~\n" + f,
		f + "~~~\nIt's done. Use it so:\n~~~python\nf()\n~~~",
		"~~~python\ndef f(): 0\n~~~\nNo, \"\"\" rather:\n~~~python\n" + f + "~~~\n~~~python\nprint(f())\n~~~\n~~~text\n1\n~~~",
		"1. Write:\n   ~~~python\n   " + f + "   ~~~",
		"~~~bash\npip install x\n~~~\n~~~~\n" + f + "~~~~",
	} {
		if got, fenced := unfence("", backticks(text), []string{"f"}); got != f || !fenced {
			t.Errorf("%q gave %q", text, got)
		}
	}
	for text, want := range map[string]string{
		"~~~python\nprint(input())\n~~~\nIt prints:\n~~~\n1\n~~~": "print(input())\n",
		"while 1: break\n~~~\n":                                   "while 1: break\n",
		"~~~python\nprint(1)~~~":                                  "print(1)",
	} {
		if got, _ := unfence("", backticks(text), nil); got != want {
			t.Errorf("%q gave %q", text, got)
		}
	}
}

func TestPythonSurvivesWithAndWithoutFences(t *testing.T) {
	statements := rapid.SampledFrom([]string{
		"x = 1\n", "\n", "# ~~~\n", "# it's\n", "x = '~~~'\n", "x = \"'''\"\n", "x = '\\''  # ~~~\n", "x = '''\n~~~python\ny\n~~~\n'''\n",
		"x = \"\"\"\\\"\"\"\n~~~\n\"\"\"\n", "x = 'a\\\n~~~\\\n'\n", "x = r'\\\\'\n", "x = f\"{y[\"~~~\"]}\"\n", "x = '#'; y = '''\n~~~\n'''\n",
	})
	rapid.Check(t, func(t *rapid.T) {
		code := backticks("import os\n" + strings.Join(rapid.SliceOf(statements).Draw(t, "statements"), ""))
		cut := rapid.IntRange(0, strings.Count(code, "\n")).Draw(t, "lines of the prompt")
		prompt := strings.Join(strings.SplitAfter(code, "\n")[:cut], "")
		if got, fenced := unfence(prompt, code[len(prompt):], nil); prompt+got != code || fenced {
			t.Fatalf("plain code became %q", got)
		}
		before := rapid.SampledFrom([]string{"~~~\n", "Here's how:\n~~~python\n", "Use ~x~.\n\n~~~py\n"}).Draw(t, "before")
		after := rapid.SampledFrom([]string{"", "~~~", "~~~\nThat's all.\n"}).Draw(t, "after")
		if got, fenced := unfence("", backticks(before)+code+backticks(after), nil); got != code || !fenced {
			t.Fatalf("fenced code became %q", got)
		}
	})
}
