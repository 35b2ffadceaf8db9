# Runs the job's script named compile, if it has one, and copies the files that it made or changed to the folder $1.
set -e
out=$1
shift
cd /sandbox
[ -f compile ] || exit 0
started=$(mktemp)
# The kernel dates files by a clock that ticks this often.
sleep 0.01
bash compile "$@"
find . -path './.sandtrail*' -prune -o ! -type d -cnewer "$started" -exec cp -a --parents -t "$out" {} +
