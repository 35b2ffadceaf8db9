#!/usr/bin/env bash
# Runs the executor's conformance suite in a Debian 13 guest: systemd, cgroup v2, AppArmor and its own Docker.
# The guest has no network. Its disk is kept in .tools/vm, so only the first run builds it and loads the images.
# RUN picks the tests, CPUS the guest's processors, and SANDTRAIL_IMAGES_MIRROR the Debian mirror.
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

if [ ! -e $vm/root.img ]; then
  say "building the guest's disk"
  mkdir $vm/tree
  mmdebstrap --variant=apt --architectures=amd64 --skip=output/dev --dpkgopt=force-unsafe-io \
    --include=linux-image-cloud-amd64,systemd-sysv,dbus,udev,apparmor,docker.io,docker-cli \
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
WorkingDirectory=/root
ExecStart=/bin/sh -c 'tar -xf /dev/vdb && sh suite.sh'
StandardOutput=tty
TTYPath=/dev/ttyS0
UNIT
  cp $vm/tree/boot/vmlinuz-* $vm/kernel
  cp $vm/tree/boot/initrd.img-* $vm/initrd
  mke2fs -q -F -t ext4 -d $vm/tree $vm/root.draft 8G
  mv $vm/root.draft $vm/root.img
fi

machine=(-accel tcg -cpu qemu64) slow=20
if [ -n "${KVM:-}" ]; then
  machine=(-accel kvm -cpu host) slow=2
fi

export CGO_ENABLED=0 GOARCH=amd64
go build -o $vm/payload/guest ./cmd/guest
go test -c -o $vm/payload/executor.test ./executor
cat >$vm/payload/suite.sh <<SUITE
docker info --format 'Docker {{.ServerVersion}}, cgroup v{{.CgroupVersion}} ({{.CgroupDriver}}), Linux {{.KernelVersion}}, {{.SecurityOptions}}'
docker image inspect $(docker image inspect --format '{{.Id}}' "${images[@]}" | xargs) >/dev/null 2>&1 || docker load --quiet </dev/vdc
[ "\$(docker info --format '{{.CgroupVersion}}')" = 2 ] &&
  SANDTRAIL_TEST_GUEST=/root/guest SANDTRAIL_TEST_SLOW=$slow ./executor.test -test.v -test.timeout 1h -test.run '${RUN:-Conformance/docker}'
echo "the suite ended with \$?"
SUITE
tar -cf $vm/payload.tar -C $vm/payload .
docker save --output $vm/images.tar "${images[@]}"

say "starting the guest; under emulation it is about 20 times slower than this machine"
timeout --foreground 90m qemu-system-x86_64 "${machine[@]}" -smp "${CPUS:-2}" -m 3G \
  -nodefaults -nic none -display none -no-reboot -serial stdio -kernel $vm/kernel -initrd $vm/initrd \
  -append 'root=/dev/vda rw console=ttyS0 quiet loglevel=1 panic=-1 mitigations=off systemd.unit=suite.service' \
  -drive file=$vm/root.img,format=raw,if=virtio,cache=unsafe \
  -drive file=$vm/payload.tar,format=raw,if=virtio,readonly=on \
  -drive file=$vm/images.tar,format=raw,if=virtio,readonly=on </dev/null | tee $vm/console.log
grep -q -- '--- PASS' $vm/console.log && grep -q 'the suite ended with 0' $vm/console.log
