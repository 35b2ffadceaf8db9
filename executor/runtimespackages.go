package executor

// The installers of the built-in runtimes. None names an index: each asks its own program, which knows of
// the variables that the operator's settings become.

var pipOnDemand = Installer{
	Indexes: `python3 - <<'END'
from pip._internal.commands import create_command
from pip._internal.models.index import PyPI
options, _ = create_command("install").parse_args([])
for url in [options.index_url, *options.extra_index_urls]:
    print(url)
    if url.rstrip("/") == PyPI.simple_url:
        print("https://" + PyPI.file_storage_domain)
END`,
	// An index on plain HTTP is the operator's own choice.
	Script: `[[ $PIP_INDEX_URL =~ ^http://([^/]*@)?([^/]+) ]] && export PIP_TRUSTED_HOST=${BASH_REMATCH[2]}
exec python3 -m pip install --target /sandbox/tree --no-cache-dir --no-input --disable-pip-version-check --retries 2 -- "$@"`,
	Mount: "/packages", Env: []string{"PYTHONPATH=/packages"}, Path: "/packages/bin",
}

// NodeModules is where both require and import look, from any folder. It hides what an image has there.
const NodeModules = "/node_modules"

func npmOnDemand(registry, add string) Installer {
	return Installer{
		Indexes: registry,
		Script:  `export NPM_CONFIG_REGISTRY=$(` + registry + `); mkdir project && cd project && echo {} > package.json && ` + add + ` && mv node_modules ../tree`,
		Mount:   NodeModules, Path: NodeModules + "/.bin",
	}
}

const (
	npmRegistry = `echo "${NPM_CONFIG_REGISTRY:-$(npm config get registry)}"`
	// The images of bun and deno have no npm, and keep its answer in a file.
	keptRegistry = `echo "${NPM_CONFIG_REGISTRY:-$(cat /etc/npm-registry)}"`
)

var (
	nodeOnDemand = npmOnDemand(npmRegistry, `npm install --no-audit --no-fund --no-update-notifier --fetch-retries 1 --fetch-retry-mintimeout 1000 -- "$@"`)
	bunOnDemand  = npmOnDemand(keptRegistry, `DO_NOT_TRACK=1 bun add --no-progress -- "$@"`)
	denoOnDemand = npmOnDemand(keptRegistry, `DENO_NO_UPDATE_CHECK=1 deno add "${@/#/npm:}"`)
)
