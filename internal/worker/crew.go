package worker

import "sync"

// crew runs each piece of work on a goroutine of its own, and keeps the goroutines. A new one for each job
// would spend a tenth of the worker's time growing its stack.
type crew struct {
	work    chan func()
	members sync.WaitGroup
}

func (c *crew) do(work func()) {
	select {
	case c.work <- work:
	default:
		c.members.Go(func() {
			work()
			for next := range c.work {
				next()
			}
		})
	}
}

// wait returns once all work is done. No more may be given.
func (c *crew) wait() {
	close(c.work)
	c.members.Wait()
}
