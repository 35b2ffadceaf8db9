ARG BASE=sandtrail/bash
FROM $BASE
RUN apt-install perl libmath-bigint-gmp-perl \
 && perl -e 'printf "Perl %vd", $^V' > /etc/image-version
