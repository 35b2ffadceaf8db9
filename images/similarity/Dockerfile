ARG BASE=sandtrail/python
FROM $BASE
ARG PIP_INDEX_URL
COPY host-ca.pem /
RUN pip install --cert /host-ca.pem --no-cache-dir --root-user-action ignore copydetect==0.5.0 \
 && rm /host-ca.pem \
 && python3 -c 'import copydetect; print("copydetect", copydetect.__version__)' > /etc/image-version
ENV MPLCONFIGDIR=/tmp/matplotlib
