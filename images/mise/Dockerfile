FROM sandtrail/conda AS fetch
ARG CONDA_CHANNEL
RUN conda-install --with-dependencies /opt/mise 'mise 2026.*' && rm -r /opt/mise/include /opt/mise/share

# No job runs in this image. The builds of repositories' toolchains copy the folder from it.
FROM sandtrail/bash
COPY --from=fetch /opt/mise /opt/mise
RUN version=$(MISE_OFFLINE=1 /opt/mise/bin/mise --version) && echo "mise ${version%% *}" > /etc/image-version
