package client_test

import (
	"log"
	"os"
	"testing"

	"github.com/sandtrail/sandtrail/internal/dev/testenv"
)

// TestMain gives the examples a stack, as a user would.
func TestMain(m *testing.M) {
	stop, err := testenv.Dev()
	if err != nil {
		log.Fatal(err)
	}
	code := m.Run()
	stop()
	os.Exit(code)
}
