# Compiles the source $1 into $2/main, with the packages of a go.mod if there is one, or else with the files beside it.
set -e
shopt -s nullglob extglob
source=$1 out=$2
shift 2
# Go ignores a file whose name starts with a dot, which code has in a workspace or beside a file of its own name.
if [[ ${source##*/} == .* ]]; then
  directory=$(mktemp -d)
  cp "$source" "$directory/main.go"
  exec go build -buildmode=exe -buildvcs=false -o "$out/main" "$@" "$directory/main.go"
fi
cd "${source%/*}"
[ ! -f go.mod ] || exec go build -buildmode=exe -buildvcs=false -o "$out/main" "$@" .
exec go build -buildmode=exe -o "$out/main" "$@" ./!(*_test).go
