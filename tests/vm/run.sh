#!/usr/bin/env bash
# Runs tests in a Debian 13 guest, which has systemd, cgroup v2, AppArmor and its own Docker. suite.sh lists them.
# The guest has no network. Its disk is kept in .tools/vm, so only the first run builds it and loads the images.
# PARTS picks parts of suite.sh, CPUS the guest's processors, and SANDTRAIL_IMAGES_MIRROR the Debian mirror.
# KVM=1 replaces emulation, on a machine where that works.
set -euo pipefail
PATH=$PATH:/usr/sbin:/sbin
cd "$(dirname "$0")/../.."
vm=.tools/vm
images=(sandtrail/bash sandtrail/python)

say() { echo "test-vm: $*" >&2; }
for program in qemu-system-x86_64 mmdebstrap mke2fs; do
  command -v $program >/dev/null || { say "please install the Debian packages qemu-system-x86, mmdebstrap and e2fsprogs"; exit 1; }
done
mkdir -p $vm/payload
trap 'rm -rf $vm/tree $vm/payload $vm/*.tar' EXIT

packages=linux-image-cloud-amd64,systemd-sysv,dbus,udev,apparmor,docker.io,docker-cli,postgresql,redis-server,e2fsprogs,procps
packages+=,rootlesskit,slirp4netns,uidmap,dbus-user-session,libpam-systemd,iproute2
if [ ! -e $vm/root.img ] || [ "$(cat $vm/packages 2>/dev/null)" != $packages ]; then
  say "building the guest's disk"
  mkdir $vm/tree
  mmdebstrap --variant=apt --architectures=amd64 --skip=output/dev --dpkgopt=force-unsafe-io \
    --include=$packages \
    trixie - ${SANDTRAIL_IMAGES_MIRROR:+"$SANDTRAIL_IMAGES_MIRROR"} | tar -x -C $vm/tree --exclude='./dev/*'
  mkdir -p $vm/tree/dev $vm/tree/etc/docker
  echo '{"bridge": "none", "iptables": false, "ip6tables": false}' >$vm/tree/etc/docker/daemon.json
  cat >$vm/tree/etc/systemd/system/suite.service <<'UNIT'
[Unit]
Wants=docker.service
After=docker.service
SuccessAction=poweroff
FailureAction=poweroff
[Service]
Type=oneshot
WorkingDirectory=/srv
ExecStart=/bin/sh -c 'tar -xf /dev/vdb && bash suite.sh'
StandardOutput=tty
TTYPath=/dev/ttyS0
UNIT
  cp $vm/tree/boot/vmlinuz-* $vm/kernel
  cp $vm/tree/boot/initrd.img-* $vm/initrd
  mke2fs -q -F -t ext4 -d $vm/tree $vm/root.draft 8G
  mv $vm/root.draft $vm/root.img
  echo $packages >$vm/packages
fi

machine=(-accel tcg -cpu qemu64) slow=20
if [ -n "${KVM:-}" ]; then
  machine=(-accel kvm -cpu host) slow=2
fi

export CGO_ENABLED=0 GOARCH=amd64
go build -o $vm/payload/ ./cmd/...
go test -c -vet=off -tags hosts -o $vm/payload/ ./executor ./tests/hosts ./tests/workspaces
cp tests/vm/suite.sh $vm/payload
cat >$vm/payload/variables <<VARIABLES
export SANDTRAIL_TEST_SLOW=$slow
images=($(docker image inspect --format '{{.Id}}' "${images[@]}" | xargs))
parts=(${PARTS:-conformance fleet rootless})
VARIABLES
tar -cf $vm/payload.tar -C $vm/payload .
docker save --output $vm/images.tar "${images[@]}"

say "starting the guest; under emulation it is about 20 times slower than this machine"
timeout --foreground 90m qemu-system-x86_64 "${machine[@]}" -smp "${CPUS:-2}" -m 4G \
  -nodefaults -nic none -display none -no-reboot -serial stdio -kernel $vm/kernel -initrd $vm/initrd \
  -append 'root=/dev/vda rw console=ttyS0 quiet loglevel=1 panic=-1 mitigations=off systemd.unit=suite.service' \
  -drive file=$vm/root.img,format=raw,if=virtio,cache=unsafe \
  -drive file=$vm/payload.tar,format=raw,if=virtio,readonly=on \
  -drive file=$vm/images.tar,format=raw,if=virtio,readonly=on </dev/null | tee $vm/console.log
grep -q -- '--- PASS' $vm/console.log && grep -q 'the suite ended with 0' $vm/console.log
