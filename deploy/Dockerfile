# The worker's image, with enqueue and audit too. Its context is the top of the checkout.
ARG GO_IMAGE=golang:1.26
ARG NODE_IMAGE=node:22-slim
ARG BASE=debian:trixie-slim

FROM $NODE_IMAGE AS terminal
WORKDIR /packages
COPY internal/api/console/package.json internal/api/console/package-lock.json ./
RUN npm ci --omit dev --ignore-scripts --no-audit --no-fund && cd node_modules/@xterm \
 && install -D -m 644 -t /vendor xterm/lib/xterm.mjs xterm/css/xterm.css xterm/LICENSE addon-fit/lib/addon-fit.mjs

FROM $GO_IMAGE AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
COPY --from=terminal /vendor internal/api/console/static/vendor
ARG VERSION=unknown
RUN CGO_ENABLED=0 go build -trimpath -ldflags "-s -w -X github.com/sandtrail/sandtrail/internal/cli.version=$VERSION" -o /out/ ./cmd/...

FROM $BASE
RUN apt-get update \
 && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends ca-certificates curl e2fsprogs \
 && rm -rf /var/lib/apt/lists/*
COPY --from=build /out/ /usr/local/bin/
ENV SANDTRAIL_METRICS_LISTEN=:9464 SANDTRAIL_LOG_FORMAT=json
EXPOSE 8080 9464
CMD ["worker", "run"]
