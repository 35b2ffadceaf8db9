FROM sandtrail/conda AS fetch
ARG CONDA_CHANNEL
ARG NPM_CONFIG_REGISTRY
# The folder needs nothing of the image but glibc, so it can be copied into a repository's environment.
RUN conda-install --with-dependencies /opt/agent 'nodejs 22.*' jq ripgrep fd-find \
 && PATH=/opt/agent/bin:$PATH NODE_EXTRA_CA_CERTS=/host-ca.pem npm install --global --ignore-scripts --omit optional --no-audit --no-fund \
      @mariozechner/pi-coding-agent@0.73.1 \
 && cd /opt/agent && rm -r include share lib/node_modules/npm bin/npm bin/npx \
 && find . '(' -name '*.a' -o -name '*.map' -o -name '*.d.ts' ')' -delete

FROM sandtrail/node
RUN apt-install python3 python-is-python3
COPY --from=fetch /opt/agent /opt/agent
ENV PATH=$PATH:/opt/agent/bin
RUN version=$(/opt/agent/bin/node /opt/agent/bin/pi --version 2>&1) && echo "pi $version" > /etc/image-version
