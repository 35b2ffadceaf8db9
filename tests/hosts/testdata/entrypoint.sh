#!/bin/bash
# Starts Postgres or Redis from the arguments and variables that their official images take.
set -euo pipefail
case $1 in
  --*) exec redis-server "$@" ;;
  postgres) ;;
  *) exec "$@" ;;
esac
as_postgres=(setpriv --reuid postgres --regid postgres --clear-groups)
if [ ! -e "$PGDATA/PG_VERSION" ]; then
  chown postgres "$PGDATA"
  echo "$POSTGRES_PASSWORD" >/tmp/password
  "${as_postgres[@]}" initdb --username "$POSTGRES_USER" --pwfile /tmp/password --encoding UTF8
  echo "host all all all scram-sha-256" >>"$PGDATA/pg_hba.conf"
  echo "CREATE DATABASE $POSTGRES_DB" | "${as_postgres[@]}" postgres --single postgres
fi
exec "${as_postgres[@]}" "$@" -c listen_addresses='*'
