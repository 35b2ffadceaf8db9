#!/usr/bin/env bash
# Starts a private stack, runs the example jobs, shows their audit rows, and stops the stack.
set -euo pipefail
cd "$(dirname "$0")/.."
PATH=$PWD/bin:$PATH

dir=$(mktemp -d)
worker dev --dir "$dir/stack" 2>"$dir/log" &
stack=$!
trap 'kill $stack 2>/dev/null; wait $stack || true; rm -rf "$dir"' EXIT
until [ -e "$dir/stack/env" ]; do
  kill -0 $stack 2>/dev/null || { cat "$dir/log" >&2; exit 1; }
  sleep 0.1
done
. "$dir/stack/env"

# show prints a command, runs it, and insists on the exit code that it is meant to give.
show() {
  local want=$1 got=0
  shift
  printf '\n$ %s\n' "$*"
  "$@" </dev/null 2>&1 || got=$?
  [ "$got" = "$want" ] || { echo "demo: the exit code was $got, not $want" >&2; exit 1; }
}

show 0 enqueue run examples/countdown.py
show 124 enqueue run examples/forever.sh --wall 1s
show 137 enqueue run examples/hoard.py --memory 128MiB

query='SELECT runtime, status, exit_code, wall_ms, left(code_sha256, 12) AS code FROM audit.executions ORDER BY started_at'
printf '\n$ psql -c "%s"\n' "$query"
psql "$SANDTRAIL_DATABASE_URL" --no-psqlrc --pset pager=off --command "$query"
