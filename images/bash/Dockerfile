ARG BASE=debian:trixie-slim
FROM $BASE
COPY apt-install /usr/local/sbin/
# Debian's profile would replace the PATH of the image, its packages and the job in a login shell.
RUN apt-install ca-certificates curl file git jq less locales make patch procps ripgrep unzip wget xz-utils zip \
 && localedef --inputfile en_US --charmap UTF-8 en_US.UTF-8 \
 && git config --system user.name sandbox \
 && git config --system user.email sandbox@localhost \
 && sed --in-place 's/^  PATH=.*/  :/' /etc/profile \
 && echo 'PATH=$HOME/.local/bin:$PATH' > /etc/profile.d/local-bin.sh \
 && bash -c 'echo "Bash ${BASH_VERSION%(*}"' > /etc/image-version
ENV PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
