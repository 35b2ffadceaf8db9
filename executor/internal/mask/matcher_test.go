package mask

import (
	"bytes"
	"math/rand/v2"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/sandtrail/sandtrail/internal/dev/seeded"
)

func TestMain(m *testing.M) { seeded.Run(m) }

// maskSlowly gives stars for each run of overlapping matches.
func maskSlowly(text string, values []string) string {
	var out strings.Builder
	for at, until := 0, 0; at < len(text); at++ {
		end := at
		for _, value := range values {
			if strings.HasPrefix(text[at:], value) {
				end = max(end, at+len(value))
			}
		}
		if at >= until && end > at {
			out.WriteString(stars)
		} else if at >= until {
			out.WriteByte(text[at])
		}
		until = max(until, end)
	}
	return out.String()
}

func TestMaskingDoesNotDependOnHowTheStreamIsCut(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		for range 50 {
			values := rapid.SliceOfN(rapid.StringMatching(`[ab]{1,5}`), 1, 3).Draw(t, "secrets")
			pieces := rapid.SliceOf(rapid.StringMatching(`[abc]{0,12}`)).Draw(t, "pieces")
			var secrets []*secret
			for _, value := range values {
				secrets = append(secrets, newSecret(value, value))
			}
			m := newMasker(secrets, func(string) {})
			var got []byte
			for _, piece := range pieces {
				got = m.write(got, []byte(piece))
			}
			if got, want := string(m.close(got, false)), maskSlowly(strings.Join(pieces, ""), values); got != want {
				t.Fatalf("got %q, want %q", got, want)
			}
		}
	})
}

func TestSameLengthMaskingStarsExactlyTheSecrets(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		value, pieces := rapid.StringMatching(`[ab]{1,5}`).Draw(t, "secret"), rapid.SliceOf(rapid.StringMatching(`[abc]{0,12}`)).Draw(t, "pieces")
		text := strings.Join(pieces, "")
		want := []byte(text)
		for at := range text {
			if strings.HasPrefix(text[at:], value) {
				copy(want[at:], strings.Repeat("*", len(value)))
			}
		}
		m := newMasker([]*secret{newSecret(value, value)}, func(string) {})
		m.sameLength = true
		var got []byte
		for _, piece := range pieces {
			got = m.write(got, []byte(piece))
		}
		if got = m.close(got, false); string(got) != string(want) {
			t.Fatalf("got %q, want %q", got, want)
		}
	})
}

func BenchmarkMasking(b *testing.B) {
	var secrets []*secret
	for _, value := range []string{"sk-5f3a9c1e77d24b08a6c3", "ghp_16C7e42F292c6912E7710c838347Ae178B4a", "correct horse battery", "hunter2!"} {
		secrets = append(secrets, newSecret(value, value))
	}
	text, random := make([]byte, 64<<10), rand.New(rand.NewPCG(1, 2))
	for i := range text {
		text[i] = "etaoin shrdlu cgkp\n0123456789"[random.IntN(29)]
	}
	copy(text[1000:], bytes.Clone(secrets[0].value))
	m := newMasker(secrets, func(string) {})
	var out []byte
	b.SetBytes(int64(len(text)))
	for b.Loop() {
		out = m.write(out[:0], text)
	}
}
