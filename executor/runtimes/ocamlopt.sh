# Compiles the source $1 and the modules beside it into $2/main. The compiler writes beside its sources, so it gets copies.
set -e
shopt -s nullglob
source=$1 out=$2 name=${1##*/}
shift 2
cd "$(mktemp -d)"
modules=("${source%/*}"/*.ml{,i})
[ ${#modules[@]} = 0 ] || cp "${modules[@]}" .
[[ $name != .* ]] || name=main.ml
cp "$source" "$name"
mapfile -t ordered < <(ocamlfind ocamldep -sort ./*.ml{,i} 2>/dev/null | tr ' ' '\n' | grep -vxF -e "./$name" -e '')
exec ocamlfind ocamlopt -O3 -w -24 -package str,unix,zarith -linkpkg -o "$out/main" "$@" "${ordered[@]}" "$name"
