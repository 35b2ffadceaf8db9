package repos_test

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/sandtrail/sandtrail/internal/dev/testenv"
	"github.com/sandtrail/sandtrail/job"
)

const (
	config     = ".devcontainer/devcontainer.json"
	dockerfile = ".devcontainer/Dockerfile"
	built      = `{"build": {"dockerfile": "Dockerfile"}}`
)

func devcontainer(u *user) {
	t := u.t
	app := u.publish(files{
		config: "\ufeff" + strings.ReplaceAll(`{ // As an editor on Windows saves it.
			"build": {"dockerfile": "Dockerfile", "context": "..", "target": "dev", "args": {"WORD": "${localEnv:GREETING:hello}"}},
			"remoteUser": "dev", "workspaceFolder": "/workspaces/project/src", "privileged": true, "initializeCommand": "touch /touched", "tpyo": 1,
			"containerEnv": {"MODE": "ci"}, "remoteEnv": {"PATH": "${containerEnv:PATH}:${containerWorkspaceFolder}/bin", "BOTH": "${containerEnv:MODE}"},
			"postAttachCommand": "echo attach >> ~/order",
			"postStartCommand": "echo start >> ~/order; (until test -e /tmp/ask; do sleep 0.05; done; touch /tmp/answer) &",
			"postCreateCommand": {"first": "until test -e /tmp/second; do sleep 0.05; done; echo post >> ~/order", "second": ["touch", "/tmp/second"]},
			"updateContentCommand": ["sh", "-c", "echo update $(whoami) $MODE $TOKEN$OTHER >> ~/order"],
			"onCreateCommand": "echo create $PWD > ~/order",
		}`, "\n", "\r\n"),
		dockerfile: `ARG BASE=sandtrail/bash
FROM $BASE AS tool
RUN --mount=type=bind,source=needs/list.txt,target=/list cp /list /made && ln /made /linked && mkdir -p /old/inner && touch /old/inner/file
FROM tool AS dev
ARG WORD
ENV FROM_IMAGE="$WORD there"
RUN echo dev:x:1000:1000::/home/dev:/bin/bash >> /etc/passwd && echo dev:x:1000: >> /etc/group && install -d -o dev /home/dev && rm -r /old /usr/bin/zip && mkdir /old && head -c 9 /dev/urandom | base64 > /stamp
COPY --from=tool /made /opt/renamed
WORKDIR /opt/data
COPY --chown=dev needs .
RUN --mount=type=secret,id=TOKEN --mount=type=secret,id=OTHER <<END
wc -c < /run/secrets/TOKEN > size; ls /run/secrets >> size
cat /run/secrets/TOKEN; echo "[$TOKEN$OTHER]"
END
USER dev
RUN whoami > ~/who
FROM dev
RUN false
`,
		".dockerignore": "**/*.log\n", "needs/list.txt": "list\n", "needs/debug.log": "1", "src/n": "1\n",
	})
	j := app.run(`cat n ~/order ~/who /opt/renamed /opt/data/size; echo $(whoami) $PWD $FROM_IMAGE $BOTH ${PATH##*:}
		echo $(ls /old /run/secrets /opt/data | grep -v :) $(stat -c '%U %h' /opt/data/list.txt /made); type zip || ls /list || touch /etc/x || touch /opt/data/list.txt /tmp/ask
		until test -e /tmp/answer; do sleep 0.05; done; cat /stamp >&2`)
	j.Secrets, j.Environment.Secrets = map[string]string{"TOKEN": "t0ken-value", "OTHER": "unnamed"}, []string{"TOKEN"}
	want := "\ncreate /workspaces/project/src\nupdate dev ci ***\npost\nstart\nattach\ndev\nlist\n11\nTOKEN\n" +
		"dev /workspaces/project/src hello there ci /workspaces/project/src/bin\nlist.txt size dev 1 root 2\n"

	ids := []job.ID{u.submit(j), u.submit(j)}
	first := u.prints(j, "1"+want)
	if t.Failed() {
		return
	}
	for _, id := range ids {
		equal(t, "the output of a job that waited for the same build", u.wait(id).Stderr, first.Stderr)
	}
	mentions(t, fmt.Sprint(first.Notices), "initializeCommand, privileged", "tpyo", "no secret OTHER")
	build := u.wait(first.Environment.Build)
	mentions(t, build.Stdout, "==> RUN whoami > ~/who (.devcontainer/Dockerfile:16)", "***[]")
	equal(t, "the image on the record", query[string](u, "SELECT image_digest FROM audit.executions WHERE job_id = $1", first.ID), build.Environment.ImageDigest)

	app.commit(files{"src/n": "2\n", "needs/debug.log": "2"})
	u.prints(j, "2"+want)
	equal(t, "builds after a commit that changes only source", u.builds(), 1)
	app.commit(files{"needs/list.txt": "list\n", "needs/more": ""})
	j.Cmd = "ls /opt/data"
	u.prints(j, "list.txt\nmore\nsize\n")
	equal(t, "builds after one that changes what is copied", u.builds(), 2)

	other := u.rig.user(t)
	stolen := other.publish(files{config: fmt.Sprintf(`{"image": %q}`, first.ImageDigest)})
	other.ends(stolen.run(":"), job.SetupFailed, first.ImageDigest)
}

func archive(t *testing.T, content files) []byte {
	var packed bytes.Buffer
	out := tar.NewWriter(&packed)
	for _, path := range slices.Sorted(maps.Keys(content)) {
		header := &tar.Header{Name: path, Mode: 0o755, Size: int64(len(content[path]))}
		if target, isLink := strings.CutPrefix(content[path], "-> "); isLink {
			header.Typeflag, header.Linkname, header.Size = tar.TypeSymlink, target, 0
		}
		testenv.Must(t, out.WriteHeader(header))
		_, _ = out.Write([]byte(content[path]))
	}
	testenv.Must(t, out.Close())
	return packed.Bytes()
}

func zipped(data []byte) []byte {
	var packed bytes.Buffer
	out := gzip.NewWriter(&packed)
	_, _ = out.Write(data)
	_ = out.Close()
	return packed.Bytes()
}

// push puts an image of one layer in the site's registry, and returns its name.
func (u *user) push(path string, layer []byte, kind types.MediaType) string {
	image, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{OS: "linux", Architecture: runtime.GOARCH, RootFS: v1.RootFS{Type: "layers"}})
	testenv.Must(u.t, err)
	image, err = mutate.AppendLayers(image, static.NewLayer(layer, kind))
	testenv.Must(u.t, err)
	direct, err := name.ParseReference(strings.TrimPrefix(u.rig.plain.URL, "http://") + "/" + path)
	testenv.Must(u.t, err)
	testenv.Must(u.t, remote.Write(direct, image))
	return u.rig.secureHost() + "/" + path
}

func (s *site) serve(path string, content []byte) {
	s.HandleFunc(path, func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(content) })
}

func featuresAndImages(u *user) {
	t, site := u.t, u.rig.site
	feature := func(name, description string) files {
		return files{"devcontainer-feature.json": description, "install.sh": "#!/bin/sh\necho " + name + " $VERSION $_FAST_MODE $_REMOTE_USER_HOME $TOOL >> /installed\n"}
	}
	const kind = "application/vnd.devcontainers.layer.v1+tar"
	base := u.push("features/base:1", archive(t, feature("base", `{"containerEnv": {"TOOL_HOME": "/opt/tool", "TOOL": "${TOOL_HOME}/bin"}, "capAdd": ["SYS_PTRACE"]}`)), kind)
	top := u.push("features/top:2", archive(t, feature("top", fmt.Sprintf(`{"dependsOn": {%q: {}}, "postCreateCommand": "echo hook >> /installed",
		"options": {"version": {"default": "latest"}, "2fast-mode": {"default": true}}}`, base))), kind)
	site.serve("/feature.tgz", zipped(archive(t, feature("url", `{}`))))
	site.serve("/notes.txt", []byte("notes\n"))
	tools := u.push("library/tools:1", archive(t, files{"tool": "from a registry\n"}), types.DockerUncompressedLayer)

	content := files{
		config: fmt.Sprintf(`{"dockerFile": "Dockerfile", "postCreateCommand": "echo own >> /installed",
			"features": {"./local": {}, %q: "9", "https://%s/feature.tgz": {}}, "overrideFeatureInstallOrder": [%q]}`, top, site.secureHost(), base),
		dockerfile: fmt.Sprintf(`FROM sandtrail/bash
LABEL devcontainer.metadata='[{"remoteEnv": {"LABELLED": "yes"}}]' sandtrail.runtime=python sandtrail.packages=numpy
COPY --from=%s /tool /opt/
ADD http://%s/notes.txt bundle.tgz /opt/
`, tools, site.host()),
		".devcontainer/bundle.tgz": string(zipped(archive(t, files{"bundle/file": "unpacked\n"}))),
	}
	for path, text := range feature("local", fmt.Sprintf(`{"installsAfter": [%q]}`, strings.TrimSuffix(top, ":2"))) {
		content[".devcontainer/local/"+path] = text
	}
	got := u.prints(u.publish(content).run("cat /installed /opt/{tool,notes.txt,bundle/file}; echo $LABELLED"),
		"base /root /opt/tool/bin\ntop 9 true /root /opt/tool/bin\nurl /root /opt/tool/bin\nlocal /root /opt/tool/bin\nhook\nown\nfrom a registry\nnotes\nunpacked\nyes\n")
	mentions(t, fmt.Sprint(got.Notices), "capAdd")
	if listed := u.OK("worker", "images", "list", "--json"); strings.Contains(listed, got.ImageDigest) {
		t.Errorf("a repository's image passes for a baked one: %s", listed)
	}

	covered := u.push("library/covered:1", archive(t, files{".sandtrail": "-> /etc/own", "etc/own/guest": "#!/bin/sh\n"}), types.DockerUncompressedLayer)
	u.ends(u.publish(files{config: fmt.Sprintf(`{"image": %q}`, tools)}).run(":"), job.SetupFailed, `no "bash"`)
	if !*testenv.InMicroVMs {
		u.ends(u.publish(files{config: fmt.Sprintf(`{"image": %q}`, covered)}).run(":"), job.Error, "symbolic link at /.sandtrail")
	}
}

func failures(u *user) {
	app := u.publish(nil)
	fails := func(content files, words ...string) job.Result {
		u.t.Helper()
		app.commit(content)
		return u.ends(app.run(":"), job.SetupFailed, words...)
	}
	fails(files{config: `{"dockerComposeFile": "compose.yml", "service": "app"}`}, "Docker Compose")
	plain := app.run("echo plain")
	plain.Environment.From = job.FromRuntime
	u.prints(plain, "plain\n")
	fails(files{config: `{"image": "elsewhere.test/image"}`}, "images.allow", "elsewhere.test/image")
	fails(files{config: `{"image": "sandtrail/bash", "remoteUser": "nobody-here"}`}, `no user "nobody-here"`)
	fails(files{config: `{"image": "sandtrail/bash", "postCreateCommand": {"deps": "curl -s http://other.test || exit 9"}}`},
		`postCreateCommand "deps" exited with code 9`, "other.test was refused")
	got := fails(files{config: built, dockerfile: "FROM sandtrail/bash\nRUN echo trying; curl -s http://other.test || exit 7\n"},
		"RUN echo trying", "Dockerfile:2", "exited with code 7", "other.test was refused")
	mentions(u.t, got.SetupOutput, "trying\n")
	equal(u.t, "the build's own refusals", query[string](u, "SELECT string_agg(DISTINCT destination, ' ') FROM audit.network_log WHERE job_id = $1", got.Environment.Build), "other.test")

	app.commit(files{dockerfile: "FROM sandtrail/bash\nRUN echo sleeping; sleep 1000\n"})
	id := u.submit(app.run(":"))
	testenv.Await(u.t, "the build's start", func() bool {
		return query[bool](u, "SELECT EXISTS (SELECT FROM audit.output_chunks WHERE job_id = $1 AND encode(data, 'escape') ~ '(?n)^sleeping')", id)
	})
	u.OK("enqueue", "cancel", id.String())
	equal(u.t, "a job that is cancelled while it builds", u.wait(id).Status, job.Cancelled)
	equal(u.t, "its build", query[string](u, "SELECT status FROM audit.jobs WHERE tenant = $1 ORDER BY job_id DESC LIMIT 1", u.tenant), "cancelled")
}

// confinement has root try what would give it the host, or its box's limits.
func confinement(u *user) {
	j := u.publish(files{config: `{"image": "sandtrail/bash"}`}).run(`whoami; touch /usr/new && echo writable
		{ mount -t tmpfs x /mnt || unshare -r true || mknod /disk b 7 0 || cat /proc/1/environ || echo 1 > /proc/sys/kernel/panic || touch /.sandtrail/x; } 2> /dev/null || echo confined
		kill -KILL 1; head -c 40M /dev/zero > /usr/large 2> /dev/null || echo full; ls /.state 2> /dev/null; rm /usr/large
		(( 0x$(grep CapBnd /proc/self/status | cut -f2) >> 21 & 1 )) || echo bounded`)
	j.Limits.Disk = 32 * job.MiB
	got := u.prints(j, "root\nwritable\nconfined\nfull\nbounded\n")
	mentions(u.t, fmt.Sprint(got.SecurityEvents), string(job.SyscallDenied))
	j.Cmd = "ls /usr/new 2> /dev/null || echo clean"
	u.prints(j, "clean\n")
	equal(u.t, "builds for an image that will do", u.builds(), 0)
}

func toolchains(u *user) {
	const version = "20.1.0"
	folder := "node-v" + version + "-linux-" + map[string]string{"amd64": "x64", "arm64": "arm64"}[runtime.GOARCH]
	u.rig.serve("/node/index.json", []byte(`[{"version": "v`+version+`", "date": "2023-05-03", "files": ["linux-x64", "linux-arm64"]}]`))
	u.rig.serve("/node/v"+version+"/"+folder+".tar.gz", zipped(archive(u.t, files{
		folder + "/bin/node": "#!/bin/sh\necho v" + version + "\n", folder + "/bin/npm": "#!/bin/sh\necho 9.6.4\n",
	})))
	app := u.publish(files{".nvmrc": "\ufeffv20\r\n"})
	got := u.prints(app.run("node --version; touch /usr/x 2> /dev/null || echo read-only"), "v"+version+"\nread-only\n")
	app.commit(files{"index.js": ""})
	if again := u.prints(app.run("node"), "v"+version+"\n"); got.Environment == nil || got.Environment.From != job.FromToolchains || again.ImageDigest != got.ImageDigest {
		u.t.Errorf("got the environments %+v and %+v", got.Environment, again.Environment)
	}
	app.commit(files{".nvmrc": "", "mise.toml": "[tools\n"})
	u.ends(app.run(":"), job.SetupFailed, "mise install exited with code 1")
}

func workspace(u *user) {
	t, app := u.t, u.publish(files{
		config:     `{"build": {"dockerfile": "Dockerfile"}, "containerEnv": {"MODE": "dev"}, "postCreateCommand": "echo create >> /log", "postStartCommand": "echo start >> /log"}`,
		dockerfile: "FROM sandtrail/bash\nRUN echo built > /log\n", "n": "1\n",
	})
	isolation := map[bool]string{true: "vm", false: "pooled"}[*testenv.InMicroVMs]
	u.OK("enqueue", "workspace", "create", "w", "--repo", app.URL, "--isolation", isolation)
	app.commit(files{"n": "2\n"})
	u.prints(job.Job{Workspace: "w", Cmd: "cat n; git pull -q; cat n; echo 3 > n; echo $MODE $PWD; rm /usr/bin/zip"}, "1\n2\ndev /sandbox/app\n")
	same, other := app.run("cat n"), app.at("trunk").run(":")
	same.Workspace, other.Workspace = "w", "w"
	u.prints(same, "3\n")
	u.ends(other, job.Rejected, "has the repositories of its first job")

	u.OK("enqueue", "workspace", "pause", "w")
	u.OK("enqueue", "workspace", "fork", "w", "copy")
	for name, log := range map[string]string{"w": "start\nstart\n", "copy": "start\nstart\n"} {
		got := u.prints(job.Job{Workspace: name, Cmd: "cat /log; ! type zip", Diff: true}, "built\ncreate\n"+log)
		mentions(t, got.Files[job.PatchFile("app")], "-1\n+3\n")
		equal(t, "notices", fmt.Sprint(got.Notices), "[]")
		u.OK("enqueue", "workspace", "close", name)
	}
	u.ends(job.Job{Workspace: "bare", Cmd: ":", Diff: true}, job.Rejected, "opened with repos")
}

func lifecycleAndPatches(u *user) {
	const writes = `echo new | tee made edited-later '*' >> lock && rm dropped`
	for _, settings := range []string{
		`"postCreateCommand": "cd /workspaces/* && ` + writes + `"`,
		`"workspaceMount": "source=${localWorkspaceFolder}/..,target=/src,type=bind", "postCreateCommand": "cd /src/${localWorkspaceFolderBasename} && ` + writes + `"`,
	} {
		app := u.publish(files{config: `{"image": "sandtrail/bash", ` + settings + `}`, "lock": "old\n", "dropped": "", "source": ""})
		j := app.run("cat lock; echo job | tee source >> edited-later")
		j.Diff = true
		got := u.prints(j, "old\nnew\n")
		changed := regexp.MustCompile(`(?m)^diff --git a/(\S+)`).FindAllString(got.Files[got.Repos[0].Patch], -1)
		equal(u.t, "the patch", strings.Join(changed, "\n"), "diff --git a/edited-later\ndiff --git a/source")
	}
}
