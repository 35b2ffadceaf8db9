FROM sandtrail/bash
RUN apt-get update && apt-get install --yes --no-install-recommends tcl
LABEL sandtrail.version="Tcl 8.6"
