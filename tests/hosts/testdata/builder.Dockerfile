# A stand-in for the images that deploy/Dockerfile builds in. It has this host's Go, and gets its packages as this host does.
FROM sandtrail/node
COPY go /usr/local/go
RUN ln -s /usr/local/go/bin/go /usr/local/bin/
ARG GOPROXY
ARG NPM_CONFIG_REGISTRY
COPY host-ca.pem /
ENV SSL_CERT_FILE=/host-ca.pem NODE_EXTRA_CA_CERTS=/host-ca.pem GOPROXY=$GOPROXY NPM_CONFIG_REGISTRY=$NPM_CONFIG_REGISTRY
