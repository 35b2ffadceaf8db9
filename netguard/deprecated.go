package netguard

// Gate is the former name of Egress.
//
// Deprecated: Use [Egress].
type Gate = Egress

// Gate is the former name of NewEgress.
//
// Deprecated: Use [Session.NewEgress].
func (s *Session) Gate(rules Rules) (*Egress, error) { return s.NewEgress(rules) }
