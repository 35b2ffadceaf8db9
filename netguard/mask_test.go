package netguard

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/iotest"

	"pgregory.net/rapid"
)

func masked(t rapid.TB, secret string, pieces ...io.Reader) io.Reader {
	response := &http.Response{Body: io.NopCloser(io.MultiReader(pieces...))}
	if err := maskCredential(response, secret); err != nil {
		t.Fatal(err)
	}
	return response.Body
}

func TestMaskingDoesNotDependOnReads(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		secret := rapid.StringMatching(`[ab]{1,5}`).Draw(t, "secret")
		pieces := rapid.SliceOf(rapid.StringMatching(`[ab \n]{0,7}`)).Draw(t, "pieces")
		var readers []io.Reader
		for _, piece := range pieces {
			readers = append(readers, strings.NewReader(piece))
		}
		want := strings.ReplaceAll(strings.Join(pieces, ""), secret, strings.Repeat("*", len(secret)))
		body := masked(t, secret, readers...)
		if rapid.Bool().Draw(t, "a byte at a time") {
			body = iotest.OneByteReader(body)
		}
		if got, err := io.ReadAll(body); err != nil || string(got) != want {
			t.Fatalf("got %q, %v; want %q", got, err, want)
		}
	})
}

func TestWhatIsHeldBackTellsNothingOfTheToken(t *testing.T) {
	cut := errors.New("cut")
	for _, guess := range []string{token[:9], "something"} {
		got, err := io.ReadAll(masked(t, token, strings.NewReader("line\nsay "+guess), iotest.ErrReader(cut)))
		if string(got) != "line\nsay " || !errors.Is(err, cut) {
			t.Errorf("with %q: got %q, %v", guess, got, err)
		}
	}
}

func TestCredentialSplitByTheUpstream(t *testing.T) {
	proceed := make(chan struct{})
	_, client := brokered(t, true, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Trailer", "Seen")
		fmt.Fprint(w, "bad key "+token[:7])
		_ = http.NewResponseController(w).Flush()
		<-proceed
		fmt.Fprint(w, token[7:])
		w.Header().Set("Seen", token)
	})
	response := ask(t, client, "GET", "/")
	defer response.Body.Close()
	_, err := io.ReadFull(response.Body, make([]byte, len("bad key ")))
	close(proceed)
	must(t, err)
	rest, err := io.ReadAll(response.Body)
	if stars := strings.Repeat("*", len(token)); err != nil || string(rest) != stars || response.Trailer.Get("Seen") != stars {
		t.Errorf("got %q, %v and the trailers %v", rest, err, response.Trailer)
	}
}
