# Compiles the sources between $1 and -- into $1/main.
out=$1 sources=()
shift
while [ "$1" != -- ]; do
  sources+=("$1")
  shift
done
shift
# A module must be compiled before the files that use it, so those that fail are tried again while any other succeeds.
ordered=() waiting=("${sources[@]}")
while [ ${#waiting[@]} -gt 1 ]; do
  sources=("${waiting[@]}") waiting=()
  for source in "${sources[@]}"; do
    if gfortran -fsyntax-only -J "$out" "$@" "$source" 2>/dev/null; then ordered+=("$source"); else waiting+=("$source"); fi
  done
  [ ${#waiting[@]} -lt ${#sources[@]} ] || break
done
exec gfortran -O2 -J "$out" -o "$out/main" "${ordered[@]}" "${waiting[@]}" "$@"
