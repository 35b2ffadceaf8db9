package audit

import (
	"bufio"
	"encoding/json"
	"strings"
	"testing"
	"time"
	"unicode"

	"pgregory.net/rapid"
)

func TestParseSpan(t *testing.T) {
	now := time.Date(2026, time.March, 31, 12, 0, 0, 0, time.UTC)
	for want, typed := range map[string][]string{
		"2026-03-14 00:00 24h0m0s":  {"2026-03-14", "2026/3/14", "14 March 2026", "mar 14th, 2026", " 14.03.2026\r", "3/14/2026", "14/3/2026", "14-Mar-2026"},
		"2026-03-14 14:30 0s":       {"2026-03-14T14:30:00Z", "2026-03-14 14:30", "2026-03-14t15:30:00.000+01:00", "14 Mar 2026 2:30pm", "2026-03-14 14:30:00+00"},
		"2026-02-01 00:00 672h0m0s": {"2026-02", "February 2026"},
		"2026-03-24 12:00 0s":       {"7d", "7D", "1w", "7 days ago", "168h"},
		"2026-03-31 11:30 0s":       {"30m", "30min", "30 minutes ago"},
		"2026-03-30 00:00 24h0m0s":  {"Yesterday"},
		"refused":                   {"03/04/2026", "2026-02-30", "7", "-7d", "soon", ""},
	} {
		for _, text := range typed {
			got := "refused"
			if span, err := ParseSpan(text, now); err == nil {
				got = span.Start.Format("2006-01-02 15:04 ") + span.End.Sub(span.Start).String()
			}
			if got != want {
				t.Errorf("%q: got %s, want %s", text, got, want)
			}
		}
	}
}

func obeyed(r rune) bool { return !unicode.IsGraphic(r) && r != '\n' && r != '\t' }

func TestPlainJSONKeepsTheValue(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.String().Draw(t, "text")
		line, _ := json.Marshal(text)
		var back string
		if plain := PlainJSON(line); json.Unmarshal(plain, &back) != nil || back != text || strings.ContainsFunc(string(plain), obeyed) {
			t.Fatalf("%q became %q", text, plain)
		}
	})
}

func TestPlainWriterIgnoresWhereChunksEnd(t *testing.T) {
	through := func(pieces ...string) string {
		var out strings.Builder
		w := &PlainWriter{Out: &out}
		for _, piece := range pieces {
			_, _ = w.Write([]byte(piece))
		}
		_ = w.Close()
		return out.String()
	}
	if got := through("é\x1b[2J\xc2", "\x9b\t\xff\n\xe2"); got != `é\x1b[2J\u009b`+"\t"+`\xff`+"\n"+`\xe2` {
		t.Fatalf("got %q", got)
	}
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.String().Draw(t, "text") + string(rapid.SliceOf(rapid.Byte()).Draw(t, "bytes"))
		cut := rapid.IntRange(0, len(text)).Draw(t, "cut")
		if got := through(text[:cut], text[cut:]); got != through(text) || strings.ContainsFunc(got, obeyed) {
			t.Fatalf("%q became %q", text, got)
		}
	})
}

func TestFirstDifference(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		lines := rapid.StringOf(rapid.RuneFrom([]rune("ab\n")))
		start := lines.Draw(t, "start") + strings.Repeat("x", rapid.IntRange(0, 300).Draw(t, "length"))
		a, b := start+lines.Draw(t, "a"), start+lines.Draw(t, "b")
		found, err := firstDifference("stdout", bufio.NewReader(strings.NewReader(a)), bufio.NewReader(strings.NewReader(b)))
		if err != nil || (len(found) == 0) != (a == b) || (a != b && found[0].Original == found[0].Rerun) {
			t.Fatalf("%q and %q: %v %v", a, b, found, err)
		}
	})
}
