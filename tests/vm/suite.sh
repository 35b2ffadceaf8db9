#!/bin/bash
# What run.sh runs in its guest, as root, beside the programs. /dev/vdc is an archive of the images.
declare -a images parts
# shellcheck source=/dev/null
. ./variables
export SANDTRAIL_TEST_BIN=$PWD HOME=/root

# The tests of a fleet wait two minutes for anything, so under emulation they must have the processors to themselves.
suite() { "${as[@]}" "./$1.test" -test.v -test.timeout 1h -test.parallel 1 -test.run "$2"; }

prepare_engine() {
  "${as[@]}" docker info --format 'Docker {{.ServerVersion}}, cgroup v{{.CgroupVersion}} ({{.CgroupDriver}}), Linux {{.KernelVersion}}, {{.SecurityOptions}}'
  "${as[@]}" docker image inspect "${images[@]}" >/dev/null 2>&1 || "${as[@]}" docker load --quiet </dev/vdc
  [ "$("${as[@]}" docker info --format '{{.CgroupVersion}}')" = 2 ]
}

conformance() { prepare_engine && suite executor Conformance/docker; }

fleet() {
  prepare_engine && suite hosts TestThisHost && suite workspaces TestTheDiskIsALimit
}

# The engine is found by its context, and nothing else.
rootless() {
  id user >/dev/null 2>&1 || useradd --create-home --shell /bin/bash user
  local id as
  id=$(id -u user)
  as=(runuser -u user -- env HOME=/home/user "XDG_RUNTIME_DIR=/run/user/$id" "PATH=$PATH:/usr/share/docker.io/contrib")
  ln -sf /usr/bin/docker /usr/share/docker.io/contrib/ # The setup tool looks for it beside itself.
  mkdir -p /etc/systemd/system/user@.service.d
  printf '[Service]\nDelegate=cpu cpuset io memory pids\n' >/etc/systemd/system/user@.service.d/delegate.conf
  systemctl daemon-reload && systemctl start systemd-logind "user@$id" &&
    "${as[@]}" dockerd-rootless-setuptool.sh install --force --skip-iptables >/dev/null &&
    "${as[@]}" docker context use rootless && prepare_engine && suite hosts TestThisHost && systemctl stop "user@$id"
}

as=()
code=0
for part in "${parts[@]}"; do
  "$part" || { echo "the part $part failed"; code=1; }
done
echo "the suite ended with $code"
