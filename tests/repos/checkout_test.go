package repos_test

import (
	"crypto/rand"
	"fmt"
	"os"
	"strings"

	"github.com/sandtrail/sandtrail/internal/dev/testenv"
	"github.com/sandtrail/sandtrail/job"
)

func refs(u *user) {
	t, app := u.t, u.publish(files{"n": "1\n"})
	first := app.git("rev-parse", "HEAD")
	app.git("tag", "--annotate", "--message", "one", "v1")
	app.git("branch", "old")
	second := app.commit(files{"n": "2\n"})
	app.git("tag", "v2")

	const show = `echo $PWD $(cat n) $(git branch --show-current) $(git tag) $(git rev-list --count HEAD) $(git status --short)`
	latest := u.prints(app.run(show), "/sandbox/app 2 trunk v1 v2 2\n")
	equal(t, "the result", fmt.Sprint(latest.Repos), fmt.Sprint([]job.Checkout{{URL: app.URL, Commit: second, Path: "app"}}))
	equal(t, "the record", query[string](u, "SELECT url || ' ' || commit FROM audit.repos WHERE job_id = $1", latest.ID), app.URL+" "+second)
	u.prints(app.at("old").run(show), "/sandbox/app 1 old v1 1\n")
	equal(t, "a tag's commit", u.prints(app.at("v1").run(show), "/sandbox/app 1 v1 1\n").Repos[0].Commit, first)
	u.prints(app.at(first[:9]).run(show+"; ! git cat-file -e "+second), "/sandbox/app 1 v1 1\n") // An evaluation must not find the fix.
	u.ends(app.at("nowhere").run(":"), job.SetupFailed, app.URL, "no branch, tag or commit nowhere")

	shallow, other := app.run("git rev-list --count HEAD; cat ../libs/other/n"), u.publish(files{"n": "3\n"})
	shallow.Repos[0].Depth, other.Path = 1, "libs/other"
	shallow.Repos = append(shallow.Repos, other.Repo)
	u.prints(shallow, "1\n3\n")

	app.commit(files{"n": "4\n"})
	mentions(t, u.OK("audit", "rerun", u.prints(app.run("cat n"), "4\n").ID.String()), "identical")
	plain := u.prints(app.at("v2").run("cat n"), "2\n")
	app.git("tag", "--force", "v2")
	mentions(t, u.OK("audit", "rerun", plain.ID.String()), "identical")

	app.URL = strings.Replace(app.URL, "mock.test", "unlisted.test", 1)
	u.ends(app.run(":"), job.SetupFailed, "unlisted.test", "netguard.allow")
}

func fetchesOnlyWhatIsNew(u *user) {
	var noise strings.Builder
	for noise.Len() < 500_000 {
		noise.WriteString(rand.Text())
	}
	app := u.publish(files{"large": noise.String(), "n": "1\n"})
	received := func(as *user, stdout string) int {
		return query[int](u, "SELECT sum(bytes_in) FROM audit.network_log WHERE job_id = $1", as.prints(app.run("cat n"), stdout).ID)
	}
	whole, unchanged := received(u, "1\n"), received(u, "1\n")
	app.commit(files{"n": "2\n"})
	if changed, others := received(u, "2\n"), received(u.rig.user(u.t), "2\n"); min(whole, others) < 300_000 || unchanged > 1000 || changed > 10_000 {
		u.t.Errorf("the checkouts fetched %d, %d and %d bytes, and another tenant's %d", whole, unchanged, changed, others)
	}

	// The job reaches its repository, and nothing else of that host.
	u.prints(app.run(`git fetch -q && echo fetched; git push -q origin HEAD:new 2> /dev/null || echo refused; curl -s $(git config remote.origin.url) || echo none`),
		"fetched\nrefused\nnone\n")
	offline := app.run("git fetch -q 2> /dev/null || echo none")
	offline.Network.Mode = job.NetworkNone
	u.prints(offline, "none\n")
}

func submodulesAndPatches(u *user) {
	t, lib := u.t, u.publish(files{"lib.txt": "lib\n"})
	app := u.publish(files{
		".gitmodules": fmt.Sprintf("[submodule \"lib\"]\npath = vendor/lib\nurl = %s\n", strings.Replace(lib.URL, "mock.test", "other.test", 1)),
		".gitignore":  "ignored\n", "edit": "a\n", "gone": "b\n",
	})
	app.git("clone", "--quiet", lib.dir, "vendor/lib")
	app.commit(nil)
	u.ends(app.run(":"), job.SetupFailed, "other.test was refused")

	patch, allow := t.TempDir()+"/changes.patch", "other.test:"+port(u.rig.plain)
	out := u.Shell.Run("enqueue", "run", "--repo", app.URL, "--build-allow", allow, "--diff="+patch, "--check", "test -e new.bin && touch late", "--check", "echo no; exit 3",
		"--cmd", `echo c > edit; git commit -qam edit; rm gone; printf '\0\1\377' > new.bin; touch ignored; echo more >> vendor/lib/lib.txt`)
	equal(t, "the exit code with a failed check", out.Code, 1)
	mentions(t, out.Stderr, "check passed: test -e new.bin", "check failed: echo no; exit 3: the check exited with code 3", "  no\n")
	app.git("apply", patch)
	equal(t, "what the patch did", run(t, app.dir, "bash", "-c", "ls; cat edit vendor/lib/lib.txt; od -An -tx1 new.bin"), "edit\nnew.bin\nvendor\nc\nlib\nmore\n 00 01 ff")

	app.git("stash", "--include-untracked")
	app.git("-C", "vendor/lib", "commit", "--quiet", "--all", "--message", "more")
	run(t, lib.dir, "git", "pull", "--quiet", app.dir+"/vendor/lib")
	app.commit(nil)
	again := app.run(`cat vendor/lib/lib.txt; echo "$TOKEN" > edit; exit 1`)
	again.Environment.Allow, again.Diff, again.Secrets = []string{allow}, true, map[string]string{"TOKEN": "very-secret"}
	again.Checks = []job.Check{{Name: "sees", Cmd: `cat edit; echo "[$TOKEN]"`}}
	got := u.ends(again, job.Failed)
	equal(t, "a newer submodule", got.Stdout, "lib\nmore\n")
	mentions(t, got.Files[got.Repos[0].Patch], "+***")
	if len(got.Checks) != 1 || got.Checks[0].Status != job.Succeeded || strings.Trim(got.Checks[0].Output, "*") != "\n[]\n" {
		t.Errorf("the checks of a failed job gave %+v", got.Checks)
	}
}

func private(u *user) {
	t, site := u.t, "https://"+u.rig.secureHost()
	lib := u.publishAt(site, "public/shared", files{"lib.txt": "lib\n"})
	app := u.publishAt(site, "private/app", files{".gitmodules": "[submodule \"lib\"]\npath = lib\nurl = git@example.com:public/shared\n"})
	app.git("clone", "--quiet", lib.dir, "lib")
	app.commit(nil)
	other := u.publishAt(site, "private/other", nil)

	u.ends(app.run(":"), job.SetupFailed, "names no credential")
	app.Credential, other.Credential = "theirs", "git"
	u.ends(app.run(":"), job.Rejected, `no credential "theirs"`)
	u.ends(other.run(":"), job.Rejected, "is not for the repository")

	const push = `git commit -q --allow-empty -m more && git push -q origin HEAD:refs/heads/pushed`
	app.Credential = "reader"
	u.ends(app.run("git fetch && "+push), job.Failed, "read-only")
	app.Credential = "git"
	got := u.prints(app.run(push+`; cat lib/lib.txt; git ls-remote $(git remote get-url origin)/../other 2> /dev/null
		cat /proc/[0-9]*/{environ,cmdline} $(find /sandbox /tmp -type f) 2> /dev/null | grep -ac 'first-toke[n]\|cm9ib3Q[6]' || :`), "lib\n0\n")
	equal(t, "the pushed commit", app.git("log", "-1", "--format=%s", "pushed"), "more")
	equal(t, "the credential on the record", query[string](u, "SELECT string_agg(DISTINCT credential, ' ') FROM audit.network_log WHERE job_id = $1", got.ID), "git")

	testenv.Must(t, os.WriteFile(u.rig.tokenFile, []byte("second-token\n"), 0o600))
	u.prints(app.at("pushed").run("git fetch -q"), "")
}

func graded(u *user) {
	app := u.publish(files{
		"double.py": "print(2 * int(input()))\n", "lib.py": "N = 7\n",
		"report.xml": `<testsuite><testcase name="forged"/></testsuite>`,
	})
	tested := app.run("python double.py")
	tested.Runtime, tested.Tests = "python", []job.Test{{Stdin: "2", Expected: "4"}, {Stdin: "3", Expected: "6"}}
	equal(u.t, "the verdict", u.do(tested).Verdict, job.Accepted)
	reported := app.run(":")
	reported.Checker.JUnit = "app/report.xml"
	equal(u.t, "the verdict with a report that was committed", u.do(reported).Verdict, job.RunTimeError)
	u.prints(job.Job{Runtime: "python", Code: "import lib; print(lib.N)", Repos: tested.Repos, Files: files{"app/lib.py": "N = 8\n"}}, "8\n")
}
