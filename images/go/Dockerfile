FROM sandtrail/conda AS fetch
ARG CONDA_CHANNEL
RUN conda-install /opt/conda 'go 1.26.*' 'go-nocgo 1.26.*'

FROM sandtrail/bash
COPY --from=fetch /opt/conda/go /usr/local/go
ENV CGO_ENABLED=0 GOTOOLCHAIN=local GOCACHE=/tmp/go-build
RUN GOCACHE=/usr/local/go-build /usr/local/go/bin/go build std \
 && find /usr/local/go-build -type f ! -name '*-[ad]' -delete \
 && ln -s /usr/local/go/bin/gofmt /usr/local/bin/ \
 && /usr/local/go/bin/go env GOVERSION | sed 's/go/Go /' > /etc/image-version
COPY go.sh /usr/local/bin/go
