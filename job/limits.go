package job

import (
	"cmp"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

// Limits bound one run. A zero field takes its default.
type Limits struct {
	Wall Duration `json:"wall,omitempty"`
	CPU  Duration `json:"cpu,omitempty"`
	// Setup limits the time for everything that prepares the run.
	Setup  Duration `json:"setup,omitempty"`
	Memory Size     `json:"memory,omitempty"`
	// Output bounds stdout and stderr together.
	Output Size `json:"output,omitempty"`
	// Disk is the size of /sandbox; /tmp and /dev/shm get a quarter of it each. Files count as memory, but for
	// those in a workspace's /sandbox.
	Disk Size `json:"disk,omitempty"`
	// Processes counts threads too.
	Processes int     `json:"processes,omitempty"`
	CPUs      float64 `json:"cpus,omitempty"`
}

// Limit names a field of Limits, as JSON spells it.
type Limit string

// The limits that end a job.
const (
	LimitWall      Limit = "wall"
	LimitCPU       Limit = "cpu"
	LimitSetup     Limit = "setup"
	LimitMemory    Limit = "memory"
	LimitOutput    Limit = "output"
	LimitProcesses Limit = "processes"
	LimitDisk      Limit = "disk"
)

// WithDefaults fills each zero field from base, or else with Sandtrail's default.
func (l Limits) WithDefaults(base Limits) Limits {
	l.Wall = cmp.Or(l.Wall, base.Wall, Duration(30*time.Second))
	l.CPUs = cmp.Or(l.CPUs, base.CPUs, 1)
	l.CPU = cmp.Or(l.CPU, base.CPU, Duration(float64(l.Wall)*l.CPUs))
	l.Setup = cmp.Or(l.Setup, base.Setup, Duration(2*time.Minute))
	l.Memory = cmp.Or(l.Memory, base.Memory, 512*MiB)
	l.Output = cmp.Or(l.Output, base.Output, 16*MiB)
	l.Disk = cmp.Or(l.Disk, base.Disk, l.Memory/2)
	l.Processes = cmp.Or(l.Processes, base.Processes, 64)
	return l
}

// GradedWall is the wall limit for each test of a graded job that sets only a CPU limit.
func GradedWall(cpu Duration) Duration { return 3*cpu + Duration(time.Second) }

// The widest limits that any job may ask for. Operators set lower ceilings.
const (
	maxDuration  = Duration(30 * 24 * time.Hour)
	maxSize      = 4096 * GiB
	maxProcesses = 1 << 20
	maxCPUs      = 1024
)

func (l Limits) validate() error {
	return cmp.Or(
		within("limits.wall", l.Wall, Duration(time.Millisecond), maxDuration),
		within("limits.cpu", l.CPU, Duration(time.Millisecond), maxDuration),
		within("limits.setup", l.Setup, Duration(time.Millisecond), maxDuration),
		within("limits.memory", l.Memory, 4*MiB, maxSize),
		within("limits.output", l.Output, 1, maxSize),
		within("limits.disk", l.Disk, 64*KiB, maxSize),
		within("limits.processes", l.Processes, 1, maxProcesses),
		within("limits.cpus", l.CPUs, 0.1, maxCPUs),
	)
}

// within accepts zero, which stands for the default.
func within[T ~int | ~int64 | ~float64](field string, value, minimum, maximum T) error {
	if value == 0 || (value >= minimum && value <= maximum) {
		return nil
	}
	return invalid(field, "must be from %v to %v, not %v", minimum, maximum, value)
}

// Duration is a length of time. As text it needs a unit: "500ms", "2m".
type Duration time.Duration

func (d Duration) String() string { return time.Duration(d).String() }

// MarshalText implements encoding.TextMarshaler.
func (d Duration) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (d *Duration) UnmarshalText(text []byte) error {
	parsed, err := time.ParseDuration(strings.ToLower(strings.ReplaceAll(string(text), " ", "")))
	if err != nil || parsed <= 0 {
		return fmt.Errorf(`%.40q is not a positive time with a unit, such as "500ms" or "2m"`, text)
	}
	*d = Duration(parsed)
	return nil
}

// Size is a number of bytes. As text it needs a unit: "64KiB", "1.5GB".
type Size int64

// Units of Size.
const (
	KiB Size = 1 << 10
	MiB Size = 1 << 20
	GiB Size = 1 << 30
)

// String is exact: it uses the largest unit that divides the size.
func (s Size) String() string {
	units := []string{"B", "KiB", "MiB", "GiB"}
	for len(units) > 1 && s != 0 && s%KiB == 0 {
		s, units = s/KiB, units[1:]
	}
	return strconv.FormatInt(int64(s), 10) + units[0]
}

// MarshalText implements encoding.TextMarshaler.
func (s Size) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (s *Size) UnmarshalText(text []byte) error {
	trimmed := strings.TrimSpace(string(text))
	parsed, err := humanize.ParseBytes(trimmed)
	// Many languages write a decimal point as a comma, and the parser would silently drop it.
	ambiguous := strings.Contains(trimmed, ",") || strings.Trim(trimmed, "0123456789.") == ""
	if err != nil || ambiguous || parsed == 0 || parsed > math.MaxInt64 {
		return fmt.Errorf(`%.40q is not a positive size with a unit, such as "64KiB" or "1.5GiB"`, text)
	}
	*s = Size(parsed)
	return nil
}
