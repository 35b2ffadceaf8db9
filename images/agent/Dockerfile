ARG BASE=sandtrail/node
FROM $BASE
RUN apt-install python3 python-is-python3 fd-find \
 && ln -s /usr/bin/fdfind /usr/local/bin/fd
ARG NPM_CONFIG_REGISTRY
COPY host-ca.pem /
RUN NODE_EXTRA_CA_CERTS=/host-ca.pem npm install --global --ignore-scripts --omit optional --no-audit --no-fund \
      @mariozechner/pi-coding-agent@0.73.1 \
 && rm -rf /host-ca.pem /root/.npm \
 && version=$(pi --version 2>&1) && echo "pi $version" > /etc/image-version
