ARG BASE=sandtrail/bash
FROM $BASE
# Slim images lack this folder, and the JDK's packages fail without it.
RUN mkdir -p /usr/share/man/man1 \
 && apt-get update \
 && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends \
      default-jdk-headless junit5 \
 && rm -rf /var/lib/apt/lists/* /var/cache/apt/archives/*.deb
