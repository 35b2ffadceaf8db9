package worker

import "sync"

// The reasons for which a worker takes no jobs.
const (
	drainPause  = "the worker is draining"
	enginePause = "the worker's backend does not answer or is damaged; its log says more"
)

// pause is why a worker takes no jobs just now, if it does not. The zero value is no pause.
type pause struct {
	mu     sync.Mutex
	reason string
}

// set never replaces drainPause, which is final.
func (p *pause) set(reason string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.reason != drainPause {
		p.reason = reason
	}
}

func (p *pause) get() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.reason
}

// lift ends a pause, unless another has taken its place.
func (p *pause) lift(reason string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.reason == reason {
		p.reason = ""
	}
}
