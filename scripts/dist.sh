#!/usr/bin/env bash
# Packs an archive for each OS/ARCH in the arguments, or for all, and both SDKs, with their checksums. `make dist` runs it.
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
  cp -R --parents LICENSE README.md docs examples dashboards deploy/apparmor deploy/logins.sql openapi.json \
    CONTRIBUTING.md client/example_test.go sdk/unsupported-routes.txt "dist/$name/" # The docs link to the last three.
  tar --create --gzip --owner 0 --group 0 --directory dist --file "dist/$name.tar.gz" "$name"
  rm -r "dist/$name"
done

echo "dist: building the SDKs" >&2
copy=$(mktemp -d)
trap 'rm -rf "$copy"' EXIT
tar --create --exclude node_modules --exclude dist sdk | tar --extract --directory "$copy"
cp LICENSE "$copy/sdk/python"
cp LICENSE "$copy/sdk/typescript"
python3 -m pip wheel --quiet --disable-pip-version-check --no-deps --wheel-dir dist "$copy/sdk/python"
(cd "$copy/sdk/typescript" && npm ci --ignore-scripts --no-audit --no-fund --loglevel error && npm pack --silent >/dev/null)
cp "$copy"/sdk/typescript/*.tgz dist

cd dist
sha256sum -- *.tar.gz *.whl *.tgz > SHA256SUMS
