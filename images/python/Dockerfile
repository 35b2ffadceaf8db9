ARG BASE=sandtrail/bash
FROM $BASE
# A job's `pip install` goes to its home, so it cannot break the system's packages.
RUN apt-install python3 python3-pip python3-venv python3-pytest python-is-python3 \
 && pip config --global set global.break-system-packages true \
 && python3 --version > /etc/image-version
