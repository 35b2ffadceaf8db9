#!/bin/sh
# Writes the .env that docker-compose.yml needs, with random passwords. It never replaces one.
set -eu
cd "$(dirname "$0")/.."
if [ -e .env ]; then
  echo "there is a .env already, and it was left as it is" >&2
  exit
fi
umask 077
for name in POSTGRES_PASSWORD WORKER_PASSWORD API_PASSWORD PRODUCER_PASSWORD AUDITOR_PASSWORD REDIS_PASSWORD GRAFANA_PASSWORD WEBHOOK_KEYS; do
  echo "$name=$(od -An -N20 -tx1 /dev/urandom | tr -d ' \n')"
done >.env
echo "wrote .env" >&2
