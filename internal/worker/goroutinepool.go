package worker

import "sync"

// goroutinePool runs each piece of work on a goroutine of its own, and reuses the goroutines. A new one for each job
// would spend a tenth of the worker's time growing its stack.
type goroutinePool struct {
	work       chan func()
	goroutines sync.WaitGroup
}

func (c *goroutinePool) do(work func()) {
	select {
	case c.work <- work:
	default:
		c.goroutines.Go(func() {
			work()
			for next := range c.work {
				next()
			}
		})
	}
}

// wait returns once all work is done. No more may be given.
func (c *goroutinePool) wait() {
	close(c.work)
	c.goroutines.Wait()
}
