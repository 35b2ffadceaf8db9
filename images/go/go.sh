#!/bin/sh
# Go needs a cache that it can write to, and the image is read-only. A new cache links to the compiled standard library.
if [ "$GOCACHE" = /tmp/go-build ] && mkdir "$GOCACHE" 2>/dev/null; then
  cp -rs /usr/local/go-build/. "$GOCACHE"
  # Without this date, Go would remove the links at once, as unused for days.
  date +%s >"$GOCACHE/trim.txt"
fi
exec /usr/local/go/bin/go "$@"
