package store

import (
	"context"
	"time"
)

// Offer is the earlier name of Admission.
//
// Deprecated: Use Admission.
type Offer = Admission

// Needs is the earlier name of Requirements.
//
// Deprecated: Use Requirements.
type Needs = Requirements

// CheckerNeeds is the earlier name of CheckerRequirements.
//
// Deprecated: Use CheckerRequirements.
type CheckerNeeds = CheckerRequirements

// Pulse is the earlier name of HeartbeatReply.
//
// Deprecated: Use HeartbeatReply.
type Pulse = HeartbeatReply

// Trail is the earlier name of OutputDigest.
//
// Deprecated: Use OutputDigest.
type Trail = OutputDigest

// HangUp is the earlier name of TerminateStalled.
//
// Deprecated: Use TerminateStalled.
func (s *Store) HangUp(ctx context.Context, age time.Duration) (ended int, err error) {
	return s.TerminateStalled(ctx, age)
}
