#!/usr/bin/env bash
# Packs an archive for each OS/ARCH in the arguments, or for all, with their checksums. `make dist` runs it.
set -euo pipefail
[ $# -gt 0 ] || set -- {linux,darwin,windows}/{amd64,arm64}

rm -rf dist
for platform; do
  name=sandtrail-${VERSION:-unknown}-${platform/\//-}
  # Workers need Linux.
  commands=(./cmd/enqueue ./cmd/audit)
  [[ $platform != linux/* ]] || commands=(./cmd/...)
  echo "dist: building $name" >&2
  CGO_ENABLED=0 GOOS=${platform%/*} GOARCH=${platform#*/} go build -trimpath -ldflags "$LDFLAGS" -o "dist/$name/" "${commands[@]}"
  cp LICENSE "dist/$name/"
  tar --create --gzip --owner 0 --group 0 --directory dist --file "dist/$name.tar.gz" "$name"
  rm -r "dist/$name"
done
cd dist
sha256sum -- *.tar.gz > SHA256SUMS
