# This is no runtime's image. QEMU runs in it, and it has the kernel and the initramfs that microVMs boot.
ARG BASE=debian:trixie-slim
FROM $BASE
COPY install.sh /tmp/
RUN bash /tmp/install.sh && rm /tmp/install.sh
