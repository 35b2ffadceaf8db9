# An object store beside the fleet, from the host's program. A folder is a bucket to it.
services:
  blobs:
    image: sandtrail/bash
    command: [sh, -c, "mkdir -p /data/content && exec /minio server --quiet /data"]
    environment: {MINIO_ROOT_USER: sandtrail, MINIO_ROOT_PASSWORD: "${BLOBS_PASSWORD}", MINIO_BROWSER: "off", MINIO_UPDATE: "off"}
    volumes: ["${MINIO}:/minio:ro"]
    healthcheck: {test: [CMD, curl, --fail, --silent, "http://127.0.0.1:9000/minio/health/ready"], interval: 1s, retries: 120}
