package grading

import "testing"

func TestTheMessageHasTheCauseAndNotTheBacktrace(t *testing.T) {
	for output, want := range map[string]string{
		"thread 'main' panicked at main.rs:1:2:\nno value\nnote: run with `RUST_BACKTRACE=1`\n": "no value",
		"lua: main.lua:1: boom\nstack traceback:\n\t[C]: in ?\n":                                "lua: main.lua:1: boom",
		"panic: boom\n\ngoroutine 1 [running]:\nmain.main()\n\t/sandbox/main.go:3 +0x25\n":      "panic: boom",
		"main.rb:2:in `/': divided by 0 (ZeroDivisionError)\n\tfrom main.rb:4:in `<main>'\n":    "main.rb:2:in `/': divided by 0 (ZeroDivisionError)",
		"main: Prelude.head: empty list\nCallStack (from HasCallStack):\n  head, called at x\n": "main: Prelude.head: empty list",
		"Traceback:\n  File x\nValueError: bad\n":                                               "ValueError: bad",
		"  only indented\n": "only indented",
	} {
		if got := withLastError("failed", output); got != "failed: "+want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
