ARG BASE=sandtrail/node
FROM $BASE AS fetch
ARG NPM_CONFIG_REGISTRY
COPY host-ca.pem /
RUN NODE_EXTRA_CA_CERTS=/host-ca.pem npm install --global --prefix /fetched bun@1.5.0 \
 && cp "$(find /fetched -type f -size +20M \( -name bun -o -name bun.exe \) | grep -v musl | sort | head -n 1)" /bun \
 && version=$(/bun --version) && echo "Bun $version" > /etc/image-version \
 && npm config get registry > /npm-registry

FROM sandtrail/bash
COPY --from=fetch /bun /usr/local/bin/
COPY --from=fetch /etc/image-version /etc/
# bun has no command that tells its registry, and the guard must know which host to allow.
COPY --from=fetch /npm-registry /etc/
