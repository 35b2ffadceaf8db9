package ocsf

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
)

func TestEachConnectionIsAnEvent(t *testing.T) {
	var out strings.Builder
	if err := Write(&out, []byte(`{"log_index": 7, "kind": "network", "job_id": "j", "tenant": "t", "job_actor": "ada", "detail": {"connections": [
		{"number": 1, "destination": "a.example", "port": 443, "decision": "allowed", "opened_at": "2026-03-01T00:00:00Z"},
		{"number": 2, "destination": "a.example", "decision": "allowed", "bytes_in": 5, "opened_at": "2026-03-01T00:00:00Z", "closed_at": "2026-03-01T00:00:01Z"},
		{"number": 3, "destination": "b\u202e.example", "decision": "denied", "opened_at": "2026-03-01T00:00:00Z"}]}}`)); err != nil {
		t.Fatal(err)
	}
	var got string
	for line := range strings.Lines(out.String()) {
		var e event
		if err := json.Unmarshal([]byte(line), &e); err != nil || strings.Contains(line, "\u202e") {
			t.Fatalf("%v: %q", err, line)
		}
		got += fmt.Sprintln(e.Metadata.UID, e.CategoryUID, e.TypeUID, e.Time%10000, e.Traffic, e.Actor.User.Name)
	}
	if want := "7.1 4 400101 0 <nil> ada\n7.2 4 400102 1000 &{5 0} ada\n7.3 4 400105 0 <nil> ada\n"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
