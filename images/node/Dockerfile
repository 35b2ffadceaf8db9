ARG BASE=sandtrail/bash
FROM $BASE
RUN apt-install nodejs npm \
 && echo "Node.js $(node --print process.versions.node)" > /etc/image-version
COPY blocking-output.cjs /usr/local/lib/
ENV NODE_OPTIONS=--require=/usr/local/lib/blocking-output.cjs
