ARG BASE=sandtrail/bash
FROM $BASE
RUN apt-install sqlite3 \
 && sqlite3 :memory: "select 'SQLite ' || sqlite_version()" > /etc/image-version
