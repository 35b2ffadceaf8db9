//go:build hosts

package hosts_test

import (
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"

	"github.com/sandtrail/sandtrail/internal/dev/testenv"
	"github.com/sandtrail/sandtrail/tests/fleet/fault"
)

// firstSteps runs a job, a class and a workspace, in a folder that has the examples.
const firstSteps = `
worker dev 2>~/log & trap 'kill $!; wait' EXIT
until grep -q '^Ready' ~/log; do kill -0 $! || { cat ~/log; exit 1; }; sleep 0.2; done
cat ~/log
enqueue run -r python -e 'print(6 * 7)' --json
enqueue grade examples/grading/sum examples/grading/class
enqueue workspace create notes
enqueue run --workspace notes --cmd 'echo kept > file'
enqueue workspace pause notes
enqueue run --workspace notes --cmd 'echo "the file says $(cat file)"'
audit verify
worker status --json
~/venv/bin/python -c 'import sandtrail; print(sandtrail.Client().run(cmd="echo from Python").stdout)'
`

// TestInstalling follows docs/install.md as a user who is not root, with the archives of `make dist`.
func TestInstalling(t *testing.T) {
	socket, err := os.Stat("/var/run/docker.sock")
	testenv.Must(t, err)
	for name, way := range map[string]struct {
		script string
		groups []uint32
		want   []string
	}{
		"from an archive, with Docker": {`
			(cd dist && sha256sum --check --ignore-missing SHA256SUMS)
			mkdir sandtrail && tar -xzf dist/sandtrail-*-linux-$(dpkg --print-architecture).tar.gz --strip-components 1 -C sandtrail
			PATH=$PWD/sandtrail:$PATH
			/usr/bin/python3 -m venv venv && venv/bin/pip install --quiet dist/*.whl
			npm install --no-audit --no-fund --prefix . ./dist/*.tgz
			cd sandtrail` + firstSteps + `
			. ~/.local/state/sandtrail/dev/env
			node --input-type module -e 'import {Client} from "sandtrail"; console.log((await new Client().run({cmd: "echo from Node"})).stdout)'`,
			[]uint32{socket.Sys().(*syscall.Stat_t).Gid}, []string{`"backend":"docker`, "from Node"}},
		"from a git URL, with bubblewrap": {`
			git clone --quiet file://$PWD/sandtrail.git && cd sandtrail
			make install
			PATH=~/.local/bin:$PATH
			/usr/bin/python3 -m venv ~/venv && ~/venv/bin/pip install --quiet "git+file://$HOME/sandtrail.git#subdirectory=sdk/python"
			mkdir ~/work && cp -R examples ~/work && cd ~/work && rm -rf ~/sandtrail` + firstSteps,
			nil, []string{`"backend":"bubblewrap`, "may not use the Docker engine"}},
	} {
		t.Run(name, func(t *testing.T) {
			nobody, err := user.Lookup("nobody")
			testenv.Must(t, err)
			id, _ := strconv.Atoi(nobody.Uid)
			home := fault.ShortDir(t)
			run(t, "cp", "-R", filepath.Join(testenv.Root(), "dist"), home)
			run(t, "git", "clone", "--quiet", "--bare", "--no-hardlinks", testenv.Root(), filepath.Join(home, "sandtrail.git"))
			run(t, "chown", "-R", nobody.Uid, home)
			script := exec.CommandContext(t.Context(), "bash", "-euc", way.script)
			script.Dir = home
			script.Env = append(os.Environ(), "HOME="+home, "USER=nobody", "GOPATH=", "GOCACHE=", "GOMODCACHE=", "XDG_STATE_HOME=", "XDG_CACHE_HOME=")
			script.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: uint32(id), Gid: uint32(id), Groups: way.groups}}
			mentions(t, output(t, script), append(way.want, `"stdout":"42\n"`, "AC", "the file says kept", "from Python")...)
		})
	}
}
