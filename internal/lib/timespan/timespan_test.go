package timespan

import (
	"testing"
	"time"
)

func TestParse(t *testing.T) {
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
			if span, err := Parse(text, now); err == nil {
				got = span.Start.Format("2006-01-02 15:04 ") + span.End.Sub(span.Start).String()
			}
			if got != want {
				t.Errorf("%q: got %s, want %s", text, got, want)
			}
		}
	}
}
