package longline_test

import (
	"bufio"
	"errors"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/sandtrail/sandtrail/internal/lib/longline"
)

func TestLinesInSmallPieces(t *testing.T) {
	long := strings.Repeat("x", 9000)
	scanner := longline.NewScanner(iotest.OneByteReader(strings.NewReader("a\r\n\n"+long+"\nb\n"+long+long)), 10000)
	var got []string
	for scanner.Scan() {
		got = append(got, scanner.Text())
	}
	if !slices.Equal(got, []string{"a", "", long, "b"}) || !errors.Is(scanner.Err(), bufio.ErrTooLong) {
		t.Errorf("got %.20q, %v", got, scanner.Err())
	}
}
