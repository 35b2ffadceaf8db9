#!/bin/bash
# Installs QEMU, and makes /boot/kernel and /boot/initramfs from Debian's cloud kernel.
set -euo pipefail
export DEBIAN_FRONTEND=noninteractive
apt-get update
apt-get install --yes --no-install-recommends qemu-system-x86 erofs-utils kmod cpio xz-utils

# The package is only unpacked, since installing it would build an initramfs for real machines.
work=$(mktemp -d)
cd "$work"
apt-get --option APT::Sandbox::User=root download "$(apt-cache depends linux-image-cloud-amd64 | awk '$1 == "Depends:" && $2 ~ /^linux-image/ { print $2 }')"
dpkg-deb --extract ./*.deb package
cp package/boot/vmlinuz-* /boot/kernel
release=$(ls package/usr/lib/modules)
depmod --basedir package/usr "$release"

# The guest loads the modules in the order of their names. They are unpacked here, since that is slow under emulation.
mkdir -p initramfs/modules
number=10
for module in $(modprobe --dirname package/usr --set-version "$release" --show-depends --all virtio_mmio virtio_blk virtio_console erofs overlay ext4 |
  awk '$1 == "insmod" && !seen[$2]++ { print $2 }'); do
  number=$((number + 1))
  xz --decompress --stdout "$module" >"initramfs/modules/$number-$(basename "$module" .xz)"
done
find initramfs -exec touch --date @0 {} +
(cd initramfs && find modules | sort | cpio --quiet --create --format newc --reproducible --owner 0:0) >/boot/initramfs

cd /
rm -rf "$work" /var/lib/apt/lists/* /var/cache/apt/archives/*.deb
echo "Linux $release, $(qemu-system-x86_64 --version | awk 'NR == 1 { print "QEMU", $4 }')" >/etc/image-version
