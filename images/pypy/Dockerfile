ARG BASE=sandtrail/python
FROM $BASE
RUN apt-install pypy3 pypy3-venv \
 && ln -s /usr/bin/pypy3 /usr/local/bin/python3 \
 && ln -s /usr/bin/pypy3 /usr/local/bin/python \
 && pypy3 -c 'import sys; print("PyPy %d.%d.%d (Python %d.%d)" % (sys.pypy_version_info[:3] + sys.version_info[:2]))' > /etc/image-version
