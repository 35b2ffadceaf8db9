package job

import (
	"io"

	"github.com/sandtrail/sandtrail/internal/lib/jsonlimit"
)

// maxArgumentCount is how many empty arguments fit in maxArguments.
const maxArgumentCount = int(maxArguments) / argumentOverhead

// jsonLimits refuses no job that Validate accepts, since stored jobs are read through it too.
var jsonLimits = jsonlimit.Limits{Refuse: invalid, Total: 2 * maxGradingEntries, ByName: map[string]int{
	"args": maxArgumentCount, "checker_args": maxArgumentCount, "compile_args": maxArgumentCount,
	"env": maxArgumentCount, "secrets": maxSecrets, "labels": maxLabels,
	"files": MaxFiles, "files_base64": MaxFiles, "file_blobs": MaxFiles, "file_modes": MaxFiles, "links": MaxFiles, "sources": maxSources,
	"mounts": maxMounts, "outputs": maxOutputs, "packages": maxPackages,
	"credentials": maxCredentials, "allow": maxRules, "deny": maxRules,
	"repos": maxRepos, "checks": maxChecks,
	"tests": MaxTests, "test_cases": MaxTests, "groups": maxGroups, "requires": maxGroups,
}}

// LimitJSON passes on the JSON of any number of jobs. It fails with a *FieldError as soon as a list or a map is past its
// limit, so that the rest of such a job need not be read.
func LimitJSON(text io.Reader) io.Reader { return jsonLimits.Reader(text) }
