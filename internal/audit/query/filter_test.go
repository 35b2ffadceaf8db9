package query

import (
	"reflect"
	"testing"
)

// The command parses a value and the API parses it again, so parsing twice must change nothing.
func FuzzValuesSurviveTheirURL(f *testing.F) {
	for _, seed := range []string{"Timed-Out, error", "SHA256:ABCDEF0123", "https://Bücher.example:8443/x", "*.Example.com", "::ffff:10.0.0.1", "…0C2F6F0B", "019b6f2e-6c1a-7d40-9a55-0c2f6f0b7e11"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		for _, c := range Criteria {
			var first, second Filter
			if first.Add(c.Field, text) != nil {
				continue
			}
			for _, value := range first.Query()[string(c.Field)] {
				if err := second.Add(c.Field, value); err != nil {
					t.Fatalf("%s %q became %q: %v", c.Field, text, value, err)
				}
			}
			if !reflect.DeepEqual(first, second) {
				t.Errorf("%s %q gives %v, and then %v", c.Field, text, first, second)
			}
		}
	})
}
