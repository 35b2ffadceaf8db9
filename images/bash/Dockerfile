ARG BASE=debian:trixie-slim
FROM $BASE
COPY apt-install /usr/local/sbin/
RUN apt-install ca-certificates curl file git jq less locales make patch procps ripgrep unzip wget xz-utils zip \
 && localedef --inputfile en_US --charmap UTF-8 en_US.UTF-8 \
 && git config --system user.name sandbox \
 && git config --system user.email sandbox@localhost \
 && bash -c 'echo "Bash ${BASH_VERSION%(*}"' > /etc/image-version
ENV PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
