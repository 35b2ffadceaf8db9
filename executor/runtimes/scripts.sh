# Runs the job's script named compile, if it has one, in the folder $1, on a copy of the job's files.
set -e
find /sandbox/ -mindepth 1 -maxdepth 1 ! -name '.sandtrail*' -exec cp -a -t "$1" {} +
cd "$1"
shift
[ ! -f compile ] || exec bash compile "$@"
