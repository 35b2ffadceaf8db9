ARG BASE=sandtrail/bash
FROM $BASE
RUN apt-install lua5.4 \
 && lua -v | cut -d ' ' -f 1,2 > /etc/image-version
