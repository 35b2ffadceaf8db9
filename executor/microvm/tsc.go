package microvm

import "time"

// tscKilohertz measures the rate of the host's time stamp counter, which an emulated VM shares.
func tscKilohertz() uint64 {
	began, first := sampleTSC()
	time.Sleep(20 * time.Millisecond)
	ended, last := sampleTSC()
	return (last - first) * uint64(time.Millisecond) / uint64(ended.Sub(began))
}

// sampleTSC reads the clock and the counter together. It tries again if it was interrupted in between.
func sampleTSC() (at time.Time, count uint64) {
	for slack := time.Microsecond; ; slack *= 2 {
		if at, count = time.Now(), readTSC(); time.Since(at) <= slack {
			return at, count
		}
	}
}
