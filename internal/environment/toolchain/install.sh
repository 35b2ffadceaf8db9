# Installs what the pins in the working folder ask for, with the mise in /tmp/mise.
set -euo pipefail
export MISE_DATA_DIR=/opt/toolchains MISE_RUSTUP_HOME=/opt/toolchains/rustup MISE_CARGO_HOME=/opt/toolchains/cargo
export HOME=/tmp/home MISE_YES=1 MISE_TRUSTED_CONFIG_PATHS=$PWD NO_COLOR=1 MISE_GO_SET_GOBIN=0
export MISE_IDIOMATIC_VERSION_FILE_ENABLE_TOOLS=node,python,go,rust
export SSL_CERT_FILE=${SSL_CERT_FILE:-/etc/ssl/certs/ca-certificates.crt}
mkdir -p "$HOME" "$MISE_DATA_DIR"
/tmp/mise/bin/mise install
/tmp/mise/bin/mise env --json > /tmp/env.json
rm -rf "$MISE_DATA_DIR/downloads"
chmod -R a+rX "$MISE_DATA_DIR"
