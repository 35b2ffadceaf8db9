FROM sandtrail/bash
RUN apt-get update && apt-get install --yes --no-install-recommends ruby
