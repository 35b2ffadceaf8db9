package ledger

// ErrUnsealed says that a receipt cannot be made yet, because no checkpoint covers the job's events.
var ErrUnsealed = errUnsealed
