ARG BASE=sandtrail/bash
FROM $BASE
RUN apt-install ruby \
 && ruby -e 'puts "Ruby #{RUBY_VERSION}"' > /etc/image-version
