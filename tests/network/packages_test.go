package network_test

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"crypto/sha512"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/sandtrail/sandtrail/internal/dev/testenv"
	"github.com/sandtrail/sandtrail/job"
)

func wheel(t *testing.T) []byte {
	var archive bytes.Buffer
	packer := zip.NewWriter(&archive)
	for name, content := range map[string]string{
		"tiny.py":                             "VALUE = 42\ndef main(): print('tool')",
		"tiny-1.0.dist-info/METADATA":         "Metadata-Version: 2.1\nName: tiny\nVersion: 1.0\n",
		"tiny-1.0.dist-info/WHEEL":            "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
		"tiny-1.0.dist-info/entry_points.txt": "[console_scripts]\ntiny = tiny:main\n",
		"tiny-1.0.dist-info/RECORD":           "",
	} {
		entry, err := packer.Create(name)
		testenv.Must(t, err)
		fmt.Fprint(entry, content)
	}
	testenv.Must(t, packer.Close())
	return archive.Bytes()
}

// tarball is an npm package whose install script notes what it can see.
func tarball(t *testing.T) []byte {
	var archive bytes.Buffer
	zipped := gzip.NewWriter(&archive)
	packer := tar.NewWriter(zipped)
	for name, content := range map[string]string{
		"package/package.json": `{"name": "tiny", "version": "1.0.0", "main": "index.js", "scripts": {"postinstall": "(env; ls /sandbox) > seen"}}`,
		"package/index.js":     "exports.value = 42",
	} {
		testenv.Must(t, packer.WriteHeader(&tar.Header{Name: name, Mode: 0o644, Size: int64(len(content))}))
		fmt.Fprint(packer, content)
	}
	testenv.Must(t, errors.Join(packer.Close(), zipped.Close()))
	return archive.Bytes()
}

// index serves the package tiny to pip and npm, and sends pip to another host for the package astray.
func index(t *testing.T) (variables []string, requests *atomic.Int64) {
	python, node, requests := wheel(t), tarball(t), new(atomic.Int64)
	sum := sha512.Sum512(node)
	host := "index.test:" + serve(t, false, func(w http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		switch w.Header().Set("Content-Type", "text/html"); r.URL.Path {
		case "/simple/tiny/":
			fmt.Fprint(w, `<a href="/tiny-1.0-py3-none-any.whl">tiny</a>`)
		case "/simple/astray/":
			fmt.Fprint(w, `<a href="https://files.test/astray-1.0-py3-none-any.whl">astray</a>`)
		case "/tiny-1.0-py3-none-any.whl":
			_, _ = w.Write(python)
		case "/tiny":
			w.Header().Set("Content-Type", "application/json")
			fmt.Fprintf(w, `{"name": "tiny", "dist-tags": {"latest": "1.0.0"}, "time": {"1.0.0": "2020-01-01T00:00:00.000Z"}, "versions": {"1.0.0": {"name": "tiny",
				"version": "1.0.0", "hasInstallScript": true, "dist": {"tarball": "http://%s/tiny.tgz", "integrity": "sha512-%s"}}}}`, r.Host, base64.StdEncoding.EncodeToString(sum[:]))
		case "/tiny.tgz":
			_, _ = w.Write(node)
		default:
			http.NotFound(w, r)
		}
	}).port
	return []string{"SANDTRAIL_PACKAGES_PIP_INDEX=http://" + host + "/simple", "SANDTRAIL_PACKAGES_NPM_REGISTRY=http://" + host}, requests
}

func versions(f *testenv.Fleet, id job.ID) string {
	return testenv.Query[string](f.T, f.Store, "SELECT coalesce(string_agg(name || ' ' || version, ', '), '') FROM audit.packages WHERE job_id = $1", id)
}

func TestPipOnDemand(t *testing.T) {
	for _, backend := range []string{"docker", "bubblewrap"} {
		t.Run(backend, func(t *testing.T) {
			t.Parallel()
			variables, requests := index(t)
			f := working(t, "", append(variables, "SANDTRAIL_BACKEND="+backend)...)
			j := job.Job{Runtime: "python", Packages: []string{"tiny>=1"}, Env: map[string]string{"PYTHONPATH": "src"}, Code: `import os, tiny
print(tiny.VALUE, os.access(tiny.__file__, os.W_OK))
os.system("tiny; getent hosts index.test")`}
			ids := []job.ID{f.Submit(j), f.Submit(j)}
			for _, id := range ids {
				if want(t, f.Result(id), job.Succeeded, "42 False\ntool\n"); versions(f, id) != "tiny 1.0" {
					t.Errorf("the record has %q", versions(f, id))
				}
			}
			if log := logOf(f, ids[0], "destination, decision") + logOf(f, ids[1], "destination, decision"); requests.Load() != 2 || !strings.Contains(log, "index.test allowed") {
				t.Errorf("two jobs made %d requests, logged as %s", requests.Load(), log)
			}
			if backend != "docker" {
				return
			}
			other := f.Tenant("other")
			id, err := other.Submit(t.Context(), j)
			testenv.Must(t, err)
			if got, err := other.Wait(t.Context(), id); err != nil || got.Status != job.Succeeded || requests.Load() != 4 {
				t.Errorf("another tenant got %s after %d requests: %v", got.Status, requests.Load(), err)
			}
			graded := job.Job{Runtime: "python-warm", Packages: j.Packages, Code: "import tiny; print(tiny.VALUE)", Tests: []job.Test{{Expected: "42"}}}
			if got := f.Do(graded); got.Verdict != job.Accepted || requests.Load() != 4 {
				t.Errorf("a graded job got %s (%s) after %d requests", got.Verdict, got.Message, requests.Load())
			}
			j.Packages = []string{"astray"}
			want(t, f.Do(j), job.SetupFailed, "", "astray could not be installed", "files.test was refused", "packages.allow")
			verified(f)
			testenv.Query[int](t, f.Store, "UPDATE sandtrail.packages SET version = '2.0' WHERE job_id = $1 RETURNING 1", ids[0])
			if out := f.Run("audit", "verify"); out.Code != 1 || !strings.Contains(out.Stdout+out.Stderr, "audit.packages") {
				t.Errorf("got %+v", out)
			}
		})
	}
}

func TestPackagesOutlastTheWorker(t *testing.T) {
	t.Parallel()
	variables, requests := index(t)
	dir := t.TempDir()
	f := testenv.NewFleet(t, append(variables, "SANDTRAIL_PACKAGES_CACHE_DIR="+dir,
		"SANDTRAIL_NETGUARD_ALLOW_ADDRESSES=127.0.0.1", "SANDTRAIL_NETGUARD_HOSTS=index.test=127.0.0.1")...)
	// The third worker finds the saved archive cut short, and installs again.
	for i, wantRequests := range []int64{2, 2, 4} {
		worker := f.Worker("run", "--slots", "1")
		got := f.Do(job.Job{Runtime: "python", Packages: []string{"tiny"}, Code: "import tiny; print(tiny.VALUE)"})
		if want(t, got, job.Succeeded, "42\n"); versions(f, got.ID) != "tiny 1.0" || requests.Load() != wantRequests {
			t.Errorf("worker %d recorded %q after %d requests", i+1, versions(f, got.ID), requests.Load())
		}
		worker.Signal(syscall.SIGTERM)
		worker.Wait()
		if saved, _ := filepath.Glob(filepath.Join(dir, "*", "*")); len(saved) != 1 {
			t.Fatalf("the folder has %q", saved)
		} else if i == 1 {
			testenv.Must(t, os.Truncate(saved[0], 700))
		}
	}
}

func TestNPMOnDemand(t *testing.T) {
	t.Parallel()
	variables, _ := index(t)
	f := working(t, "packages: {cache: 1}", variables...)
	const imports = "import tiny from 'tiny'; console.log(String(tiny.value))"
	for runtime, code := range map[string]string{
		"node": imports + `; import fs from 'fs'; if (/canary/.test(fs.readFileSync('/node_modules/tiny/seen'))) console.log('leaked')`,
		"bun":  imports, "deno": imports + "; import 'npm:tiny'",
	} {
		got := f.Do(job.Job{Runtime: runtime, Code: code, Packages: []string{"tiny"}, Env: map[string]string{"A": "canary"}, Files: map[string]string{"canary": ""}})
		if want(t, got, job.Succeeded, "42\n"); versions(f, got.ID) != "tiny 1.0.0" {
			t.Errorf("%s: the record has %q", runtime, versions(f, got.ID))
		}
	}
	want(t, f.Do(job.Job{Runtime: "bun", Code: imports, Packages: []string{"tiny", "absent@2"}}), job.SetupFailed, "", "absent@2 could not be installed")
}
