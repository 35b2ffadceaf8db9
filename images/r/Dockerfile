ARG BASE=sandtrail/bash
FROM $BASE
RUN apt-install r-base-core r-recommended \
 && Rscript -e 'cat("R", format(getRversion()))' > /etc/image-version
