#!/usr/bin/env bash
# Installs the missing system packages, and makes sure that a Docker engine answers. Safe to repeat.
# With the argument "basic" it leaves out what only the tests need.
set -euo pipefail
PATH=$PATH:/usr/sbin:/sbin

say() { echo "setup: $*" >&2; }
have() { command -v "$1" >/dev/null; }
as_root() { if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi; }
engine_answers() { docker version >/dev/null 2>&1; }

basic() { [ "$scope" = basic ]; }
scope=${1:-}

missing=()
compgen -G '/usr/lib/postgresql/*/bin/postgres' >/dev/null || have postgres || missing+=(postgresql)
have psql || missing+=(postgresql-client)
have redis-server || have valkey-server || missing+=(redis-server)
have bwrap || missing+=(bubblewrap)
basic || have runsc || missing+=(runsc)
basic || have gcc || missing+=(gcc libc6-dev) # The race detector needs cgo.
engine_answers || have dockerd || missing+=(docker.io)
# Debian 13 has the client in a package of its own.
have docker || ! grep -qE '^VERSION_CODENAME=(trixie|forky|sid)' /etc/os-release || missing+=(docker-cli)
have mke2fs || [ -x /sbin/mke2fs ] || missing+=(e2fsprogs) # It makes the disks of workspaces.
# These make the base image where no image registry can be reached.
have mmdebstrap || missing+=(mmdebstrap)
[ -e /usr/share/keyrings/debian-archive-keyring.gpg ] || missing+=(debian-archive-keyring)
[ "$(id -u)" = 0 ] || have newuidmap || missing+=(uidmap)
[ "$(id -u)" = 0 ] || engine_answers || have setfacl || missing+=(acl)
basic || python3 -c 'import ensurepip' 2>/dev/null || missing+=(python3-venv) # The linters of Python go in one.
# Each line names a program that some tests need, and its package.
while read -r program package; do
  basic || have "$program" || missing+=("$package")
done < <(cat "$(dirname "$0")"/../tests/*/packages.txt 2>/dev/null)

if [ ${#missing[@]} -gt 0 ]; then
  have apt-get || { say "please install the equivalents of these Debian packages: ${missing[*]}"; exit 1; }
  say "installing ${missing[*]}"
  # One unreachable source need not stop the install.
  as_root apt-get update -qq || true
  as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq --yes --no-install-recommends "${missing[@]}" >/dev/null
fi

# The tests of the blob store need an S3-compatible server, and Debian has none.
minio=$(cd "$(dirname "$0")/.." && pwd)/.tools/minio
if ! basic && ! have minio && [ ! -x "$minio/bin/minio" ]; then
  if conda=$(command -v micromamba || command -v mamba || command -v conda); then
    say "installing MinIO from conda-forge into $minio"
    "$conda" create --quiet --yes --prefix "$minio" --override-channels --channel conda-forge minio-server >/dev/null
  else
    say "tests/content will fail without MinIO; install micromamba and run this again, or put the program minio on the PATH"
  fi
fi

if [ -n "${DOCKER_HOST:-}" ]; then
  engine_answers && exit 0
  say "no Docker engine answers at DOCKER_HOST=$DOCKER_HOST; start it, or unset the variable"
  exit 1
fi

if ! engine_answers && ! as_root docker version >/dev/null 2>&1; then
  if [ -d /run/systemd/system ]; then
    say "starting the Docker service"
    as_root systemctl start docker
  else
    log=/var/log/sandtrail-dockerd.log
    say "starting dockerd, which stays running; its log is $log, and its process id is in /var/run/docker.pid"
    # Boxes have no network interface, so the engine can leave the machine's network alone.
    as_root setsid --fork sh -c "exec dockerd --bridge none --iptables=false --ip-forward=false --ip-masq=false \
      --cgroup-parent sandtrail >>$log 2>&1 </dev/null"
  fi
  for _ in $(seq 120); do
    as_root docker version >/dev/null 2>&1 && break
    sleep 0.5
  done
  as_root docker version >/dev/null || { say "the Docker engine did not start; see ${log:-journalctl -u docker}"; exit 1; }
fi

if ! engine_answers; then
  say "letting $(id -un) use the engine until it restarts, which is as good as root; to keep that, join the group docker"
  as_root setfacl --modify "user:$(id -un):rw" /var/run/docker.sock
fi

has_runsc() { docker info --format '{{range $name, $_ := .Runtimes}}{{println $name}}{{end}}' | grep -x sandtrail-runsc >/dev/null; }
if ! basic && ! has_runsc; then
  say "adding gVisor to /etc/docker/daemon.json as the runtime sandtrail-runsc, and reloading the engine; no container is restarted"
  as_root runsc install --runtime sandtrail-runsc -- --network=none 2>/dev/null
  as_root kill -HUP "$(as_root cat /var/run/docker.pid 2>/dev/null || systemctl show --property MainPID --value docker)"
  for _ in $(seq 40); do has_runsc && break || sleep 0.25; done
  has_runsc || { say "the engine did not take the runtime up; restart it"; exit 1; }
fi
