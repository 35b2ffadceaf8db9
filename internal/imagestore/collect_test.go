package imagestore

import (
	"fmt"
	"testing"
	"time"

	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/store"
)

func TestWhatIsCollected(t *testing.T) {
	now, done, running := time.Now(), job.NewID(), job.NewID()
	image := func(name string, age time.Duration, build job.ID) cached {
		return cached{Image{Digest: name, Tagged: now.Add(-age)}, 10, build}
	}
	all := []cached{
		image("just used", 0, job.ID{}), image("erased", 0, job.NewID()), image("built", time.Minute, done), image("a stage of it", time.Minute, done),
		image("pulled", time.Hour, job.ID{}), image("being built", time.Hour, running),
	}
	builds := []store.Build{{Job: done, ImageDigest: "built"}, {Job: running, Running: true}}
	for budget, want := range map[int64]string{40: "[erased a stage of it]", 20: "[erased a stage of it pulled]", 1: "[erased built a stage of it pulled]"} {
		var got []string
		for _, victim := range victims(all, builds, budget, now) {
			got = append(got, victim.Digest)
		}
		if fmt.Sprint(got) != want {
			t.Errorf("with a budget of %d: got %q, want %s", budget, got, want)
		}
	}
}
