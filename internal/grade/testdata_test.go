package grade

import (
	"io"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/sandtrail/sandtrail/internal/dev/testenv"
	"github.com/sandtrail/sandtrail/job"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func TestStreamedTestDataIsNormalisedAsTextIs(t *testing.T) {
	pieces := rapid.SampledFrom([]string{"\r", "\n", "\r\n", "a", "\x00", "\xff", "é", "a\x00", "\r\x00\n\x00"})
	rapid.Check(t, func(t *rapid.T) {
		content := rapid.SampledFrom([]string{"", "", "\uFEFF", "\xff\xfe", "\xfe\xff"}).Draw(t, "mark") +
			strings.Repeat(strings.Join(rapid.SliceOfN(pieces, 0, 5).Draw(t, "pieces"), ""), rapid.IntRange(1, 4000).Draw(t, "times"))
		blob, changed, err := file{open: func() (io.ReadCloser, error) { return io.NopCloser(strings.NewReader(content)), nil }}.normalisedBlob()
		want := normaliseText(content)
		if err != nil || blob.SHA256 != job.StringBlob(want).SHA256 || changed != (want != content) {
			t.Fatalf("got %+v, changed %t: %v", blob, changed, err)
		}
		if want != "" && !strings.HasSuffix(want, "\n") {
			want += "\n"
		}
		_, err = addFinalNewline(blob)
		if got, readErr := blob.Bytes(t.Context()); err != nil || readErr != nil || string(got) != want || blob.SHA256 != hexSum(want) {
			t.Fatalf("with a final newline, got %.100q: %v %v", got, err, readErr)
		}
	})
}
