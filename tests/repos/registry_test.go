package repos_test

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/sandtrail/sandtrail/internal/dev/testenv"
	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/tests/fleet/fault"
)

// startRegistry runs the Distribution project's registry, and returns its address.
func startRegistry(t *testing.T) string {
	dir, address := t.TempDir(), fmt.Sprint("127.0.0.1:", fault.Port(t))
	server := exec.CommandContext(t.Context(), "docker-registry", "serve", write(t, dir+"/config.yml",
		fmt.Sprintf("version: 0.1\nstorage: {filesystem: {rootdirectory: %q}, delete: {enabled: true}}\nhttp: {addr: %q}\n", dir, address)))
	testenv.Must(t, server.Start())
	t.Cleanup(func() { _ = server.Wait() })
	testenv.Await(t, "the registry", func() bool { return status(t, "http://"+address+"/v2/") == http.StatusOK })
	return address
}

func status(t *testing.T, url string) int {
	request, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil)
	request.Header.Set("Accept", "application/vnd.docker.distribution.manifest.v2+json, application/vnd.oci.image.manifest.v1+json")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0
	}
	defer response.Body.Close()
	return response.StatusCode
}

// smallImage makes one with little more than bash, which is quick to push.
func smallImage(t *testing.T) string {
	name := "sandtrail/small-" + strings.ToLower(rand.Text())
	run(t, "", "bash", "-ec", `set -o pipefail; programs=$(echo /bin/{bash,sh,cat,rm})
		docker run --rm --network none sandtrail/bash bash -c "tar -ch $programs \$(ldd $programs | grep -o '/lib[^ ]*' | sort -u)" | docker import - "$0"`, name)
	t.Cleanup(func() { docker(t, "image", "rm", "--force", name) })
	return name
}

// The workers share one engine, so a host is made to lack an image by removing it between two of them.
func TestImagesReachEveryHost(t *testing.T) {
	t.Parallel()
	address, small := startRegistry(t), smallImage(t)
	r := newRig(t, "runtimes: {small: {extends: bash, image: "+small+"}}", "SANDTRAIL_IMAGES_REGISTRY="+address+"/fleet")
	u, baked := r.user(t), "sandtrail/baked-"+strings.ToLower(rand.Text())
	stop := func(w fault.Worker) {
		w.Signal(syscall.SIGTERM)
		w.Wait()
	}
	published := func(digest string) bool {
		return query[bool](u, "SELECT EXISTS (SELECT FROM sandtrail.images WHERE image_digest = $1)", digest)
	}
	r.OK("worker", "images", "build", "--quiet", "small", "--tag", baked, "--script", write(t, t.TempDir()+"/script", "echo "+baked+" > /baked"))
	t.Cleanup(func() { r.RemoveBoxes(); _ = exec.Command("docker", "image", "rm", "--force", baked).Run() }) //nolint:noctx // It may be gone.
	a := r.join("a")
	app := u.publish(files{config: built, dockerfile: "FROM " + small + "\nRUN cat /proc/sys/kernel/random/uuid > /stamp\n"})
	j := app.run("cat /stamp")
	j.Runtime, j.Labels = "small", map[string]string{"subject": "s1"}
	first, onBaked := u.do(j), u.prints(job.Job{Image: baked, Cmd: "cat /baked"}, baked+"\n")
	stop(a)

	docker(t, "image", "rm", "--force", first.ImageDigest, onBaked.ImageDigest)
	b := r.join("b")
	equal(t, "the image on another host", u.prints(j, first.Stdout).ImageDigest, first.ImageDigest)
	used := time.Now()
	equal(t, "builds", u.builds(), 1)
	u.prints(job.Job{Image: baked, Cmd: "cat /baked"}, baked+"\n")
	stop(b)

	// Past its budget a host keeps no image, and a rerun gets each of them back.
	r.OK("worker", "images", "prune", baked)
	app.commit(files{dockerfile: "FROM " + small})
	time.Sleep(time.Until(used.Add(5 * time.Second))) // An image stays this long after its use.
	c := r.join("c", "SANDTRAIL_IMAGES_BUDGET=1B")
	testenv.Await(t, "the collection", func() bool { return !slices.Contains(r.cachedImages(), first.ImageDigest) })
	for _, original := range []job.Result{first, onBaked} {
		mentions(t, u.OK("audit", "rerun", original.ID.String()), "identical")
	}
	stop(c)

	manifest := "http://" + address + "/v2/fleet/manifests/" + query[string](u, "SELECT manifest_digest FROM sandtrail.images WHERE image_digest = $1", first.ImageDigest)
	equal(t, "the manifest", status(t, manifest), http.StatusOK)
	r.OK("audit", "erase", "--label", "subject=s1", "--reason", "asked")
	r.join("e")
	testenv.Await(t, "the erasure of the image", func() bool { return !published(first.ImageDigest) })
	equal(t, "the erased manifest", status(t, manifest), http.StatusNotFound)
	equal(t, "the erased image on the host", slices.Contains(r.cachedImages(), first.ImageDigest), false)
	equal(t, "erased checkouts", query[int](u, "SELECT count(*) FROM audit.repos"), 0)
	r.verify()
}
