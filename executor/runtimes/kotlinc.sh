# Compiles the source $1 and any others into the folder $2, and writes the name of its main class to $2/main.
set -e
shopt -s nullglob
source=$1 out=$2
shift 2
libraries=$(printf %s: /sandbox/*.jar)
kotlinc -cp "$libraries" -d "$out" "$source" "$@"
cd "$out"
mapfile -t mains < <(LC_ALL=C grep -rlaP --include '*.class' '\x01\x00\x04main' . | grep -v '[$]' | sort)
[ ${#mains[@]} -gt 0 ] || { echo "no file has a main function" >&2; exit 1; }
# A class holds the name of its source file.
{ grep -laF -- "${source##*/}" "${mains[@]}" || echo "${mains[0]}"; } | head -n 1 | sed 's|^\./||; s|\.class$||; s|/|.|g' >main
