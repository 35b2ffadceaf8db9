package executor

import (
	_ "embed" // For the scripts.
	"strings"
	"time"

	"github.com/sandtrail/sandtrail/job"
)

var (
	//go:embed javac.sh
	javac string
	//go:embed agent.sh
	agent string
	//go:embed resident.py
	residentPython string
)

// BuiltinRuntimes returns the runtimes that need no settings, by name.
func BuiltinRuntimes() map[string]Runtime {
	words := strings.Fields
	compiling := job.Limits{Memory: job.GiB, Processes: 128}
	apt := []string{"bash", "-c", `apt-get update && apt-get install --yes --no-install-recommends -- "$@" && rm -rf /var/lib/apt/lists/*`, "apt"}
	runtimes := map[string]Runtime{
		"bash": {
			Image: "sandtrail/bash", FileName: "main.sh", Extensions: words(".sh .bash"), Run: words("bash {file}"), Install: apt,
		},
		"python": {
			Image: "sandtrail/python", FileName: "main.py", Extensions: words(".py"), Run: words("python3 {file}"),
			Env:     words("PYTHONUNBUFFERED=1 PYTHONDONTWRITEBYTECODE=1"),
			Install: words("pip install --break-system-packages --no-cache-dir --root-user-action ignore --"), OnDemand: pipOnDemand,
		},
		// Node tells a module from CommonJS by its syntax. Packages go to /node_modules, where both find them.
		"node": {
			Image: "sandtrail/node", FileName: "main.js", Extensions: words(".js .mjs .cjs"), Run: words("node {file}"),
			Install: words("npm install --prefix / --no-audit --no-fund --"), OnDemand: nodeOnDemand,
		},
		"bun": {
			Image: "sandtrail/bun", FileName: "main.ts", Extensions: words(".ts .mts .tsx .jsx"), Run: words("bun run --no-install {file}"),
			Env: words("DO_NOT_TRACK=1 BUN_RUNTIME_TRANSPILER_CACHE_PATH=0"), Install: words("bun add --cwd / --"), OnDemand: bunOnDemand,
		},
		// The box confines Deno, so its own permissions would only be in the way.
		"deno": {
			Image: "sandtrail/deno", FileName: "main.ts", Extensions: words(".ts .mts .tsx .jsx"), Run: words("deno run --allow-all --no-lock --node-modules-dir=manual {file}"),
			Env:     words("DENO_DIR=/tmp/deno DENO_NO_UPDATE_CHECK=1 NO_COLOR=1"),
			Install: []string{"bash", "-c", `echo {} > /package.json && deno add "${@/#/npm:}"`, "deno"}, OnDemand: denoOnDemand,
		},
		"c": {
			Image: "sandtrail/c", FileName: "main.c", Extensions: words(".c"), Install: apt, DeepStack: true,
			Compile: words("gcc -O2 -pipe -fpermissive -o {out}/main -x c {file} {others} -lm"), CompileLimits: compiling, Run: words("{out}/main"),
		},
		"cpp": {
			Image: "sandtrail/c", FileName: "main.cpp", Extensions: words(".cpp .cc .cxx .c++"), Install: apt, DeepStack: true,
			Compile: words("g++ -O2 -pipe -std=gnu++20 -o {out}/main -x c++ {file} {others}"), CompileLimits: compiling, Run: words("{out}/main"),
		},
		"java": {
			Image: "sandtrail/java", FileName: "Main.java", Extensions: words(".java"), Install: apt,
			Compile: []string{"bash", "-c", javac, "javac", "{file}", "{out}"}, CompileLimits: compiling,
			Run:    words("java -XX:+UseSerialGC -XX:-UsePerfData -XX:MaxRAMPercentage=85 -Xss64m -cp {out}:/sandbox/* @{out}/main"),
			Limits: job.Limits{Memory: job.GiB, Processes: 128},
		},
		"agent": {
			Image: "sandtrail/agent", FileName: ".sandtrail-prompt.md", Run: []string{"bash", "-c", agent, "agent", "{file}", "{confines}"},
			Install: words("npm install --prefix / --no-audit --no-fund --"), OnDemand: nodeOnDemand,
			Limits: job.Limits{Wall: job.Duration(10 * time.Minute), Memory: job.GiB, Processes: 256},
		},
	}
	warm := runtimes["python"]
	warm.Extensions, warm.Resident = nil, []string{"python3", "-c", residentPython}
	warm.Preload = words("bisect collections copy dataclasses datetime decimal fractions functools hashlib heapq itertools json math operator random re string typing")
	runtimes["python-warm"] = warm
	return runtimes
}
