package audit

import "fmt"

// Refusal says why the record cannot give or do what was asked. Its text may be shown to whoever asked.
type Refusal struct{ reason string }

func (r *Refusal) Error() string { return r.reason }

// Refuse returns a *Refusal.
func Refuse(format string, args ...any) error { return &Refusal{fmt.Sprintf(format, args...)} }
