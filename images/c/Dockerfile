ARG BASE=sandtrail/python
FROM $BASE
RUN apt-get update \
 && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends \
      gcc g++ libc6-dev gdb valgrind \
 && rm -rf /var/lib/apt/lists/* /var/cache/apt/archives/*.deb
