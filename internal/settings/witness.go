package settings

import (
	"errors"
	"reflect"
	"strings"
)

// Witness is an outside party that cosigns the ledger's checkpoints.
type Witness struct {
	URL string `json:"url"`
	Key string `json:"key"`
}

// witnessFromText reads a witness as a variable gives it.
func witnessFromText(_, to reflect.Type, value any) (any, error) {
	text, isText := value.(string)
	if !isText || to != reflect.TypeFor[Witness]() {
		return value, nil
	}
	if fields := strings.Fields(text); len(fields) == 2 {
		return Witness{fields[0], fields[1]}, nil
	}
	return nil, errors.New("give a URL and a key, with a space between them")
}
