# The built-in runtimes, in the form of the setting `runtimes`. docs/sandbox.md describes the keys.
# The image sandtrail/NAME is built from images/NAME/Dockerfile.
#
# No installer names a package index: each asks its own program, which reads the variables that the
# operator's settings become.
runtimes:
  bash:
    image: sandtrail/bash
    file_name: main.sh
    extensions: [.sh, .bash]
    run: [bash, "{file}"]
    install: &apt
      - bash
      - -c
      - apt-get update && apt-get install --yes --no-install-recommends -- "$@" && rm -rf /var/lib/apt/lists/*
      - apt

  python:
    image: sandtrail/python
    file_name: main.py
    extensions: [.py]
    run: [python3, "{file}"]
    env: [PYTHONUNBUFFERED=1, PYTHONDONTWRITEBYTECODE=1]
    install: [pip, install, --break-system-packages, --no-cache-dir, --root-user-action, ignore, --]
    on_demand:
      indexes: |-
        python3 - <<'END'
        from pip._internal.commands import create_command
        from pip._internal.models.index import PyPI
        options, _ = create_command("install").parse_args([])
        for url in [options.index_url, *options.extra_index_urls]:
            print(url)
            if url.rstrip("/") == PyPI.simple_url:
                print("https://" + PyPI.file_storage_domain)
        END
      # An index on plain HTTP is the operator's own choice, so pip is told to trust it.
      script: |-
        [[ $PIP_INDEX_URL =~ ^http://([^/]*@)?([^/]+) ]] && export PIP_TRUSTED_HOST=${BASH_REMATCH[2]}
        exec python3 -m pip install --target /sandbox/tree --no-cache-dir --no-input --disable-pip-version-check --retries 2 -- "$@"
      mount: /packages
      env: [PYTHONPATH=/packages]
      path: /packages/bin

  python-warm:
    extends: python
    extensions: []
    resident: [python3, -c, "{script:resident.py}"]
    preload:
      [bisect, collections, copy, dataclasses, datetime, decimal, fractions, functools, hashlib, heapq,
       itertools, json, math, operator, random, re, string, typing]

  # Node tells a module from CommonJS by its syntax. Packages go to /node_modules, where both find them.
  node:
    image: sandtrail/node
    file_name: main.js
    extensions: [.js, .mjs, .cjs]
    run: [node, "{file}"]
    install: &npm [npm, install, --prefix, /, --no-audit, --no-fund, --]
    on_demand: &npm-on-demand
      indexes: echo "${NPM_CONFIG_REGISTRY:-$(npm config get registry)}"
      script: |-
        export NPM_CONFIG_REGISTRY=${NPM_CONFIG_REGISTRY:-$(npm config get registry)}
        mkdir project && cd project && echo {} > package.json &&
          npm install --no-audit --no-fund --no-update-notifier --fetch-retries 1 --fetch-retry-mintimeout 1000 -- "$@" &&
          mv node_modules ../tree
      mount: /node_modules
      path: /node_modules/.bin

  # The images of bun and deno have no npm, and keep its registry's address in a file.
  bun:
    image: sandtrail/bun
    file_name: main.ts
    extensions: [.ts, .mts, .tsx, .jsx]
    run: [bun, run, --no-install, "{file}"]
    env: [DO_NOT_TRACK=1, BUN_RUNTIME_TRANSPILER_CACHE_PATH=0]
    install: [bun, add, --cwd, /, --]
    on_demand:
      indexes: &saved-registry echo "${NPM_CONFIG_REGISTRY:-$(cat /etc/npm-registry)}"
      script: |-
        export NPM_CONFIG_REGISTRY=${NPM_CONFIG_REGISTRY:-$(cat /etc/npm-registry)}
        mkdir project && cd project && echo {} > package.json &&
          DO_NOT_TRACK=1 bun add --no-progress -- "$@" && mv node_modules ../tree
      mount: /node_modules
      path: /node_modules/.bin

  # The box confines Deno, so its own permissions would only be in the way.
  deno:
    image: sandtrail/deno
    file_name: main.ts
    extensions: [.ts, .mts, .tsx, .jsx]
    run: [deno, run, --allow-all, --no-lock, --node-modules-dir=manual, "{file}"]
    env: [DENO_DIR=/tmp/deno, DENO_NO_UPDATE_CHECK=1, NO_COLOR=1]
    install: [bash, -c, 'echo {} > /package.json && deno add "${@/#/npm:}"', deno]
    on_demand:
      indexes: *saved-registry
      script: |-
        export NPM_CONFIG_REGISTRY=${NPM_CONFIG_REGISTRY:-$(cat /etc/npm-registry)}
        mkdir project && cd project && echo {} > package.json &&
          DENO_NO_UPDATE_CHECK=1 deno add "${@/#/npm:}" && mv node_modules ../tree
      mount: /node_modules
      path: /node_modules/.bin

  c:
    image: sandtrail/c
    file_name: main.c
    extensions: [.c]
    compile: [gcc, -O2, -pipe, -fpermissive, -o, "{out}/main", -x, c, "{file}", "{others}", -x, none, "{compile_args}", -lm]
    judge_args: &define [-DONLINE_JUDGE]
    compile_limits: &compiler {memory: 1GiB, processes: 128}
    run: ["{out}/main"]
    deep_stack: true
    install: *apt

  cpp:
    image: sandtrail/c
    file_name: main.cpp
    extensions: [.cpp, .cc, .cxx, .c++]
    compile: [g++, -O2, -pipe, -std=gnu++20, -o, "{out}/main", -x, c++, "{file}", "{others}", -x, none]
    judge_args: *define
    compile_limits: *compiler
    run: ["{out}/main"]
    deep_stack: true
    install: *apt

  # A program in several files, with a bash script named run, and perhaps one named compile.
  scripts:
    image: sandtrail/c
    file_name: run
    compile: [bash, -c, "{script:scripts.sh}", compile, "{out}"]
    compile_limits: *compiler
    run: [bash, -c, 'cd "$0" && exec bash run "$@"', "{out}"]
    deep_stack: true
    install: *apt

  java:
    image: sandtrail/java
    file_name: Main.java
    extensions: [.java]
    compile: [bash, -c, "{script:javac.sh}", javac, "{file}", "{out}"]
    compile_limits: *compiler
    run: [java, "-XX:+UseSerialGC", "-XX:-UsePerfData", "-XX:MaxRAMPercentage=85", -Xss64m, -cp, "{out}:/sandbox/*", "@{out}/main"]
    limits: {memory: 1GiB, processes: 128}
    install: *apt

  agent:
    image: sandtrail/agent
    file_name: .sandtrail-prompt.md
    run: [bash, -c, "{script:agent.sh}", agent, "{file}", "{confines}"]
    limits: {wall: 10m, memory: 1GiB, processes: 256}
    install: *npm
    on_demand: *npm-on-demand
