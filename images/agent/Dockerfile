ARG BASE=sandtrail/node
FROM $BASE
RUN apt-get update \
 && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends \
      python3 python-is-python3 ripgrep fd-find \
 && ln -s /usr/bin/fdfind /usr/local/bin/fd \
 && rm -rf /var/lib/apt/lists/* /var/cache/apt/archives/*.deb
ARG NPM_CONFIG_REGISTRY
COPY host-ca.pem /
RUN NODE_EXTRA_CA_CERTS=/host-ca.pem npm install --global --ignore-scripts --omit optional --no-audit --no-fund \
      @mariozechner/pi-coding-agent@0.73.1 \
 && rm -rf /host-ca.pem /root/.npm \
 && pi --version
