.PHONY: test-hosts test-engines test-servers test-compose test-dist
HOSTS_TEST = CGO_ENABLED=0 go test -vet=off -count=1 -timeout 40m
# ENGINE is a folder with the programs of Docker 25 or later.
ENGINE ?= $(CURDIR)/.tools/engine
SERVER_TESTS ?= ./store ./client ./tests/audit ./tests/api ./tests/workspaces
conda_install = $(or $(CONDA),$(error install micromamba first)) create --quiet --yes --prefix $(abspath $@) --override-channels --channel conda-forge $(1)

test-hosts: test-engines test-servers test-compose ## Run the next three targets, as root

test-engines: test-setup $(ENGINE)/dockerd ## Test the containerd store, userns-remap, remote contexts and Podman; needs podman and openssh-server
	$(HOSTS_TEST) -tags hosts ./tests/hosts -run 'Containerd|Userns|AContext|Podman' -args -engine $(ENGINE)

test-servers: test-setup .tools/postgres-14 .tools/postgres-18 .tools/valkey ## Test on Postgres 14, on Postgres 18 with Valkey, and through PgBouncer
	PATH=$(CURDIR)/.tools/postgres-14/bin:$$PATH SANDTRAIL_TEST_POSTGRES=14 $(HOSTS_TEST) $(SERVER_TESTS)
	PATH=$(CURDIR)/.tools/postgres-18/bin:$(CURDIR)/.tools/valkey/bin:$$PATH SANDTRAIL_TEST_POSTGRES=18 $(HOSTS_TEST) $(SERVER_TESTS) ./queue
	PATH=$(CURDIR)/.tools/valkey/bin:$$PATH $(HOSTS_TEST) ./tests/fleet -run TestRedisTopologies
	SANDTRAIL_TEST_PGBOUNCER=1 $(HOSTS_TEST) $(SERVER_TESTS)

test-compose: test-setup $(ENGINE)/dockerd .tools/compose ## Start docker-compose.yml with its API and an object store, on stand-ins for the registry's images
	PATH=$(CURDIR)/.tools/compose/bin:$$PATH $(HOSTS_TEST) -tags hosts ./tests/hosts -run Compose -args -engine $(ENGINE)

test-dist: setup dist ## Install from an archive and from a git URL as the user nobody, and use each; needs root
	$(HOSTS_TEST) -tags hosts ./tests/hosts -run Installing

.tools/postgres-%:
	$(call conda_install,postgresql=$*)
.tools/valkey:
	$(call conda_install,valkey-server)
.tools/compose:
	$(call conda_install,docker-compose)

# Debian 13's engine also runs on Debian 12, whose own has no containerd store.
$(CURDIR)/.tools/engine/dockerd:
	mkdir -p $(@D)
	mmdebstrap --variant=extract --include=docker.io,containerd trixie - $(SANDTRAIL_IMAGES_MIRROR) | tar -x -C $(@D) --strip-components 3 \
		./usr/sbin/dockerd ./usr/sbin/docker-proxy ./usr/bin/containerd ./usr/bin/containerd-shim-runc-v2
