ARG BASE=sandtrail/node
FROM $BASE AS fetch
ARG NPM_CONFIG_REGISTRY
COPY host-ca.pem /
RUN NODE_EXTRA_CA_CERTS=/host-ca.pem npm install --global --prefix /fetched deno@2.9.6 \
 && cp "$(find /fetched -type f -size +20M \( -name deno -o -name deno.exe \) | grep -v musl | sort | head -n 1)" /deno \
 && /deno eval 'console.log("Deno", Deno.version.deno)' > /etc/image-version \
 && npm config get registry > /npm-registry

FROM sandtrail/bash
COPY --from=fetch /deno /usr/local/bin/
COPY --from=fetch /etc/image-version /etc/
# deno has no command that tells its registry, and the guard must know which host to allow.
COPY --from=fetch /npm-registry /etc/
