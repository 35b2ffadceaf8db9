# The built-in runtimes, in the form of the setting `runtimes`. docs/runtimes.md describes the keys.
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
    env: &python-env [PYTHONUNBUFFERED=1, PYTHONDONTWRITEBYTECODE=1]
    import_path: PYTHONPATH
    install: &pip [python3, -m, pip, install, --break-system-packages, --no-cache-dir, --root-user-action, ignore, --]
    on_demand: &pip-on-demand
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
    run: [node, "--stack-size={stack_kib}", "{file}"]
    deep_stack: true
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
    compile: [gcc, -O2, -pipe, -fpermissive, -o, "{out}/main", -x, c, "{file}", "{others}", -x, none, "{judge_args}", "{compile_args}", -lm]
    judge_args: &define [-DONLINE_JUDGE]
    compile_limits: &compiler {memory: 1GiB, processes: 128}
    run: ["{out}/main"]
    deep_stack: true
    install: *apt

  cpp:
    image: sandtrail/c
    file_name: main.cpp
    extensions: [.cpp, .cc, .cxx, .c++]
    compile: [g++, -O2, -pipe, -std=gnu++20, -o, "{out}/main", -x, c++, "{file}", "{others}", -x, none, "{judge_args}"]
    judge_args: *define
    compile_limits: *compiler
    run: ["{out}/main"]
    deep_stack: true
    install: *apt

  java:
    image: sandtrail/java
    file_name: Main.java
    extensions: [.java]
    compile: [bash, -c, "{script:javac.sh}", javac, "{file}", "{out}"]
    compile_limits: *compiler
    run:
      [java, "-XX:+UseSerialGC", "-XX:-UsePerfData", "-XX:MaxRAMPercentage=85", "-XX:MinRAMPercentage=75", -Xss64m, "{judge_args}",
       -cp, "{out}:/sandbox/*", "@{out}/main"]
    judge_args: &property [-DONLINE_JUDGE=true]
    limits: &jvm {memory: 1GiB, processes: 128}
    install: *apt

  agent:
    image: sandtrail/agent
    file_name: .sandtrail-prompt.md
    run: [bash, -c, "{script:agent.sh}", agent, "{file}", "{confines}", "{transcript}", "{skills}"]
    tools: /opt/agent
    limits: {wall: 10m, memory: 1GiB, processes: 256}
    install: *npm
    on_demand: *npm-on-demand

  # A program in several files, with a bash script named run, and perhaps one named compile.
  scripts:
    optional: true
    programs: [gcc]
    image: sandtrail/c
    file_name: run
    compile: [bash, -c, "{script:scripts.sh}", compile, "{out}"]
    compile_limits: *compiler
    run: [bash, -c, 'cp -a --remove-destination "$0"/. /sandbox/ && rm /sandbox/.keep && exec bash /sandbox/run "$@"', "{out}"]
    deep_stack: true
    install: *apt

  python-data:
    optional: true
    programs: [python3, ipython3]
    image: sandtrail/python-data
    file_name: main.py
    run: [python3, "{file}"]
    env: *python-env
    import_path: PYTHONPATH
    cell: [python3, -P, -c, "{script:cell.py}", "{script:interpreter.py}"]
    limits: {memory: 1GiB}
    install: *pip
    on_demand: *pip-on-demand

  # In this image, python3 is PyPy too.
  pypy:
    optional: true
    image: sandtrail/pypy
    file_name: main.py
    run: [pypy3, "{file}"]
    env: *python-env
    import_path: PYTHONPATH
    deep_stack: true
    install: *pip
    on_demand: *pip-on-demand

  go:
    optional: true
    programs: [go]
    image: sandtrail/go
    file_name: main.go
    extensions: [.go]
    compile: [bash, -c, "{script:go.sh}", go, "{file}", "{out}", "{judge_args}"]
    judge_args: [-tags, ONLINE_JUDGE]
    compile_limits: &large-compiler {memory: 1536MiB, disk: 1GiB, processes: 128}
    run: ["{out}/main"]
    install: *apt

  rust:
    optional: true
    programs: [rustc]
    image: sandtrail/rust
    file_name: main.rs
    extensions: [.rs]
    compile: [bash, -c, "{script:rustc.sh}", rustc, "{file}", "{out}", "{judge_args}"]
    judge_args: [--cfg, ONLINE_JUDGE]
    compile_limits: *compiler
    run: ["{out}/main"]
    deep_stack: true
    install: *apt

  csharp:
    optional: true
    programs: [dotnet]
    image: sandtrail/csharp
    file_name: main.cs
    extensions: [.cs]
    compile: [bash, -c, "{script:csc.sh}", csc, "{out}", "{file}", "{sources}", "{judge_args}"]
    judge_args: ["-define:ONLINE_JUDGE"]
    compile_limits: *compiler
    run: [dotnet, "{out}/main.dll"]
    deep_stack: true
    install: *apt

  kotlin:
    optional: true
    programs: [kotlinc, /opt/kotlin/bin/kotlinc]
    image: sandtrail/kotlin
    file_name: Main.kt
    extensions: [.kt]
    compile: [bash, -c, "{script:kotlinc.sh}", kotlinc, "{file}", "{out}", "{sources}"]
    compile_limits: *large-compiler
    run:
      [java, "-XX:+UseSerialGC", "-XX:-UsePerfData", "-XX:MaxRAMPercentage=85", "-XX:MinRAMPercentage=75", -Xss64m, "{judge_args}",
       -cp, "{out}:/opt/kotlin/lib/kotlin-stdlib.jar:/sandbox/*", "@{out}/main"]
    judge_args: *property
    limits: *jvm
    install: *apt

  ruby:
    optional: true
    image: sandtrail/ruby
    file_name: main.rb
    extensions: [.rb]
    run: [ruby, -I., "{file}"]
    env: [RUBY_THREAD_VM_STACK_SIZE=67108864]
    install: *apt

  php:
    optional: true
    image: sandtrail/php
    file_name: main.php
    extensions: [.php]
    run: [php, -d, display_errors=stderr, -d, log_errors=0, "{file}"]
    install: *apt

  r:
    optional: true
    image: sandtrail/r
    file_name: main.r
    extensions: [.r]
    run: [Rscript, "{file}"]
    install: *apt

  haskell:
    optional: true
    image: sandtrail/haskell
    file_name: main.hs
    extensions: [.hs]
    compile: [ghc, -O, -v0, -i/sandbox, -outputdir, /tmp/ghc, -o, "{out}/main", "{file}", "{judge_args}"]
    judge_args: *define
    compile_limits: *large-compiler
    run: ["{out}/main"]
    install: *apt

  ocaml:
    optional: true
    programs: [ocamlfind]
    image: sandtrail/ocaml
    file_name: main.ml
    extensions: [.ml]
    compile: [bash, -c, "{script:ocamlopt.sh}", ocamlopt, "{file}", "{out}"]
    compile_limits: *compiler
    run: ["{out}/main"]
    install: *apt

  lua:
    optional: true
    image: sandtrail/lua
    file_name: main.lua
    extensions: [.lua]
    run: [lua, "{file}"]
    install: *apt

  perl:
    optional: true
    image: sandtrail/perl
    file_name: main.pl
    extensions: [.pl, .pm]
    run: [perl, -I., -Ilib, "{file}"]
    install: *apt

  pascal:
    optional: true
    image: sandtrail/pascal
    file_name: main.pas
    extensions: [.pas, .pp]
    compile: [fpc, -O2, -l-, -v0ew, -Fu/sandbox, "-FU{out}", "-o{out}/main", "{judge_args}", "{compile_args}", "{file}"]
    judge_args: [-dONLINE_JUDGE]
    compile_limits: *compiler
    run: ["{out}/main"]
    deep_stack: true
    install: *apt

  fortran:
    optional: true
    programs: [gfortran]
    image: sandtrail/fortran
    file_name: main.f90
    extensions: [.f90, .f95, .f03, .f08, .f, .for]
    compile: [bash, -c, "{script:gfortran.sh}", gfortran, "{out}", "{file}", "{sources}", --, "{judge_args}"]
    judge_args: *define
    compile_limits: *compiler
    run: ["{out}/main"]
    deep_stack: true
    install: *apt

  # Standard input is SQL too, and runs first, so that each test can bring its own tables.
  sqlite:
    optional: true
    programs: [sqlite3]
    image: sandtrail/sqlite
    file_name: main.sql
    extensions: [.sql]
    run: [bash, -c, 'exec sqlite3 -batch -bail "$@" db.sqlite ".read /dev/stdin" ".read /dev/fd/3" 3<"$0"', "{file}"]
    install: *apt

  # Python with copydetect, for `enqueue grade --similarity`.
  similarity:
    optional: true
    programs: [python3, copydetect]
    image: sandtrail/similarity
    file_name: main.py
    run: [python3, "{file}"]
