package escape

import (
	"encoding/json"
	"strings"
	"testing"
	"unicode"

	"pgregory.net/rapid"
)

func isControl(r rune) bool { return !unicode.IsGraphic(r) && r != '\n' && r != '\t' }

func TestEscapeJSONKeepsTheValue(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.String().Draw(t, "text")
		line, _ := json.Marshal(text)
		var back string
		if plain := JSON(line); json.Unmarshal(plain, &back) != nil || back != text || strings.ContainsFunc(string(plain), isControl) {
			t.Fatalf("%q became %q", text, plain)
		}
	})
}

func TestEscapingWriterIgnoresWhereChunksEnd(t *testing.T) {
	through := func(pieces ...string) string {
		var out strings.Builder
		w := &Writer{Out: &out}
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
		if got := through(text[:cut], text[cut:]); got != through(text) || strings.ContainsFunc(got, isControl) {
			t.Fatalf("%q became %q", text, got)
		}
	})
}
