package job

import (
	"fmt"
	"strings"

	"github.com/google/uuid"
)

// ID names a job or a batch. It is a UUID of version 7, so ids sort by the time they were made.
type ID [16]byte

// NewID returns an id that sorts after all that this process made before.
func NewID() ID { return ID(uuid.Must(uuid.NewV7())) }

// ParseID reads an id as String writes it.
func ParseID(text string) (ID, error) {
	id, err := uuid.Parse(strings.TrimSpace(text))
	if err != nil {
		return ID{}, fmt.Errorf("%.60q is not an id; ids look like 019b5560-6c4e-7a3b-9f1d-2c8e5a7b4d10", text)
	}
	return ID(id), nil
}

func (id ID) String() string { return uuid.UUID(id).String() }

// IsZero reports whether the id is unset.
func (id ID) IsZero() bool { return id == ID{} }

// MarshalText implements encoding.TextMarshaler.
func (id ID) MarshalText() ([]byte, error) { return uuid.UUID(id).MarshalText() }

// UnmarshalText implements encoding.TextUnmarshaler.
func (id *ID) UnmarshalText(text []byte) (err error) {
	*id, err = ParseID(string(text))
	return err
}
