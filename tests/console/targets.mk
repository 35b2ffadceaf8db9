.PHONY: console-terminal lint-console console-pictures
CONSOLE := internal/api/console
CONSOLE_TOOLS := .tools/console-lint
CONSOLE_PACKAGES := .tools/console-packages

# Installs the console's packages in the folder $(1), with the flags $(2), unless it has done so for this lock file.
console_install = mkdir -p $(1) && flock $(1) sh -ec 'cmp -s "$$1/package-lock.json" "$$0/installed" && exit; \
	cp "$$1/package.json" "$$1/package-lock.json" "$$0"; \
	(cd "$$0" && npm ci $(2) --ignore-scripts --no-audit --no-fund --loglevel error); \
	cp "$$1/package-lock.json" "$$0/installed"' $(1) $(CONSOLE)

lint: lint-console

# Go embeds whatever is in static/, so the console has a terminal if this has run, and works without one otherwise.
console-terminal:
ifeq ($(shell command -v flock >/dev/null && command -v npm),)
	@echo 'npm or flock is not installed, so the console is built without xterm.js' >&2
else
	@$(call console_install,$(CONSOLE_PACKAGES),--omit dev)
	@cd $(CONSOLE_PACKAGES)/node_modules/@xterm && install -C -D -m 644 -t $(CURDIR)/$(CONSOLE)/static/vendor \
		xterm/lib/xterm.mjs xterm/css/xterm.css xterm/LICENSE addon-fit/lib/addon-fit.mjs
endif

# The source is checked in a copy beside its tools, against types that are made from openapi.json.
lint-console: ## Run tsc and eslint on the console
	@$(call console_install,$(CONSOLE_TOOLS))
	rm -rf $(CONSOLE_TOOLS)/lint && mkdir $(CONSOLE_TOOLS)/lint
	tar -cC $(CONSOLE) --exclude vendor package.json tsconfig.json eslint.config.js types.d.ts static | tar -xC $(CONSOLE_TOOLS)/lint
	cp openapi.json $(CONSOLE_TOOLS)/lint
	cd $(CONSOLE_TOOLS)/lint && npm run --silent lint

console-pictures: setup ## Check the console's pages with axe at two widths in both themes, and photograph them into .tools/console-pictures
	CGO_ENABLED=0 go test ./tests/console -count=1 -pictures $(CURDIR)/.tools/console-pictures
