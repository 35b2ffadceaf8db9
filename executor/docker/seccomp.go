package docker

import (
	"encoding/json"
	"slices"
	"sync"

	"github.com/moby/profiles/seccomp"
	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/sandtrail/sandtrail/executor/internal/wire"
)

// profile is the engine's default, except that it lets the watched calls through to the guest's filter.
// The engine's refusal would outrank that filter, and nothing would be recorded. No job starts unless
// the guest has installed it. Beyond the default, a program may turn off the randomising of its own addresses, as
// debuggers and sanitizers do.
var profile = sync.OnceValues(func() ([]byte, error) {
	p := seccomp.DefaultProfile()
	for _, rule := range p.Syscalls {
		rule.Names = slices.DeleteFunc(rule.Names, func(name string) bool { return slices.Contains(wire.Watched, name) })
	}
	p.Syscalls = slices.DeleteFunc(p.Syscalls, func(rule *seccomp.Syscall) bool { return len(rule.Names) == 0 })
	p.Syscalls = append(p.Syscalls, &seccomp.Syscall{LinuxSyscall: specs.LinuxSyscall{Names: wire.Watched, Action: specs.ActAllow}})
	const noRandomAddresses = 0x40000
	p.Syscalls = append(p.Syscalls, &seccomp.Syscall{LinuxSyscall: specs.LinuxSyscall{
		Names: []string{"personality"}, Action: specs.ActAllow, Args: []specs.LinuxSeccompArg{{Value: noRandomAddresses, Op: specs.OpEqualTo}},
	}})
	return json.Marshal(p)
})
