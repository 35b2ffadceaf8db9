# Compiles the source $1 into $2/main. rustc refuses a second --edition, so ours is left out if the job gives one.
source=$1 out=$2
shift 2
edition=--edition=2021
for argument; do
  [[ $argument != --edition* ]] || edition=
done
exec rustc ${edition:+"$edition"} -C opt-level=2 --crate-name main -o "$out/main" "$source" "$@"
