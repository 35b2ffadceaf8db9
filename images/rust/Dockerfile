FROM sandtrail/conda AS fetch
ARG CONDA_CHANNEL
RUN conda-install /opt/rust 'rust 1.96.*' "rust-std-$(uname -m)-unknown-linux-gnu 1.96.*" \
 && rm -rf /opt/rust/share

FROM sandtrail/c
COPY --from=fetch /opt/rust /opt/rust
RUN ln -s /opt/rust/bin/* /usr/local/bin/ \
 && rustc --version | cut -d ' ' -f 2 | sed 's/^/Rust /' > /etc/image-version
