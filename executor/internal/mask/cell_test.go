package mask

import (
	"encoding/json"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestMaskedJSONIsValidAndHasEachStringMasked(t *testing.T) {
	text := rapid.StringMatching(`[a1"\\\n é<]{0,8}`)
	rapid.Check(t, func(t *rapid.T) {
		var set Set
		secret := "a" + text.Draw(t, "secret")
		set.Add(map[string]string{"S": secret})
		secrets, given := set.Masker(), rapid.SliceOf(text).Draw(t, "strings")
		given = append(given, strings.Join(given, secret))
		encoded, _ := json.Marshal(given)
		var got []string
		if err := json.Unmarshal(secrets.json(encoded), &got); err != nil || len(got) != len(given) {
			t.Fatalf("got %q, %v", got, err)
		}
		for i := range given {
			if want := secrets.Text(given[i]); got[i] != want {
				t.Fatalf("got %q, want %q", got[i], want)
			}
		}
	})
}
