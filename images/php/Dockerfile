ARG BASE=sandtrail/bash
FROM $BASE
RUN apt-install php-cli php-bcmath php-gmp php-mbstring php-sqlite3 php-xml \
 && php -r 'echo "PHP ", PHP_VERSION;' > /etc/image-version
