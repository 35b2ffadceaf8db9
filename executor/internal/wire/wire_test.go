package wire

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"math"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/sandtrail/sandtrail/internal/dev/seeded"
)

func TestMain(m *testing.M) { seeded.Run(m) }

// describe gives equal messages the same text. An empty list is equal to none.
func describe[M any](message M) string {
	encoded, _ := json.Marshal(message)
	return strings.ReplaceAll(string(encoded), "[]", "null")
}

// checkMessage fills every field by reflection, so it also fails for one that the codec leaves out.
func checkMessage[M any, P Message[M]](adjust ...func(*M)) func(*testing.T) {
	return rapid.MakeCheck(func(t *rapid.T) {
		sent := rapid.Make[M]().Draw(t, "message")
		for _, change := range adjust {
			change(&sent)
		}
		payload := Encode[M, P](KindData, sent).Payload
		decode := func(payload []byte) (M, error) { return Decode[M, P](Frame{Kind: KindData, Payload: payload}) }
		if got, err := decode(payload); err != nil || describe(got) != describe(sent) {
			t.Fatalf("got %s, %v", describe(got), err)
		}
		for size := range payload {
			if got, err := decode(payload[:size]); err == nil {
				t.Fatalf("the first %d bytes gave %s", size, describe(got))
			}
		}
		if _, err := decode(append(slices.Clip(payload), 0)); err == nil {
			t.Fatal("a further byte was passed over")
		}
		// Damage need not be noticed, but what is accepted must be a message like any other.
		flip := rapid.ByteMin(1).Draw(t, "flip")
		for at := range payload {
			damaged := slices.Clone(payload)
			damaged[at] ^= flip
			if got, err := decode(damaged); err == nil {
				if again, err := decode(Encode[M, P](KindData, got).Payload); err != nil || describe(again) != describe(got) {
					t.Fatalf("damage at %d gave %s, and then %s, %v", at, describe(got), describe(again), err)
				}
			}
		}
	})
}

func TestMessagesArriveWholeOrNotAtAll(t *testing.T) {
	for name, check := range map[string]func(*testing.T){
		"Hello": checkMessage(func(m *Hello) { m.Version = Version }),
		"File":  checkMessage[File](), "Lease": checkMessage[Lease](), "Exec": checkMessage[Exec](), "Exit": checkMessage[Exit](),
		"Get": checkMessage[Get](), "Denied": checkMessage[Denied](), "Skipped": checkMessage[Skipped](), "Done": checkMessage[Done](),
		"Network": checkMessage[Network](), "Open": checkMessage[Open](), "Window": checkMessage[Window](),
		"Entry": checkMessage[Entry](), "Seek": checkMessage[Seek](), "Started": checkMessage[Started](),
	} {
		t.Run(name, check)
	}
}

func varints(values ...int64) Frame {
	var frame Frame
	for _, value := range values {
		frame.Payload = binary.AppendVarint(frame.Payload, value)
	}
	return frame
}

func failure[M any](_ M, err error) error { return err }

func TestImpossibleFieldsAreRefused(t *testing.T) {
	for name, err := range map[string]error{
		"a list longer than its frame": failure(Decode[Network](varints(math.MaxInt64))),
		"a text longer than its frame": failure(Decode[Done](varints(2, 0))),
		"a negative length":            failure(Decode[Done](varints(-1))),
		"a port past 16 bits":          failure(Decode[Open](varints(0, 1<<16+80, 0))),
		"a number past 64 bits":        failure(Decode[Lease](Frame{Payload: append(bytes.Repeat([]byte{0xff}, 10), 1)})),
	} {
		if err == nil {
			t.Errorf("%s was accepted", name)
		}
	}
}

func TestTextArrivesAsUTF8(t *testing.T) {
	if got, err := Decode[Done](Encode(KindDone, Done{Fault: "é\xff"})); err != nil || got.Fault != "é\uFFFD" {
		t.Errorf("got %q, %v", got.Fault, err)
	}
}

func TestAGreetingOfAnotherVersionShowsItsVersion(t *testing.T) {
	if got, err := Decode[Hello](varints(Version+1, -7, 99)); err != nil || got.Version != Version+1 {
		t.Errorf("got %+v, %v", got, err)
	}
}
