ARG BASE=sandtrail/python
FROM $BASE
# No job runs in this image. Other recipes use it to fetch what Debian lacks, or has only in an old version.
ARG PIP_INDEX_URL
COPY host-ca.pem /
RUN pip install --cert /host-ca.pem --no-cache-dir py-rattler==0.30.0
COPY conda_install.py /usr/local/bin/conda-install
ENV SSL_CERT_FILE=/host-ca.pem
