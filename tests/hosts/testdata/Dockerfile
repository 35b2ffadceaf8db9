# A stand-in for the images of Postgres and Redis that docker-compose.yml names.
FROM sandtrail/bash
RUN apt-install postgresql redis-server && ln -s /usr/lib/postgresql/*/bin/postgres /usr/lib/postgresql/*/bin/initdb /usr/local/bin/
COPY entrypoint.sh /
ENTRYPOINT ["/entrypoint.sh"]
