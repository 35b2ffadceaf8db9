.PHONY: openapi lint-sdk sdk-tools
SDK_PYTHON := .tools/sdk-python
SDK_NODE := .tools/sdk-node

openapi: ## Rewrite openapi.json from the API's routes
	CGO_ENABLED=0 go test ./tests/sdk -count=1 -run '^TestOpenAPIFileIsCurrent$$' -update

lint: lint-sdk
test-setup: sdk-tools

# The TypeScript is checked in a copy beside its tools, so that the checkout needs no node_modules.
lint-sdk: sdk-tools ## Run ruff and mypy on the Python SDK, and tsc and eslint on the TypeScript SDK
	$(SDK_PYTHON)/bin/ruff check --quiet --no-cache sdk/python examples/agents/deepagents_agent.py
	$(SDK_PYTHON)/bin/ruff format --quiet --no-cache --diff sdk/python
	$(SDK_PYTHON)/bin/mypy --strict --cache-dir $(SDK_PYTHON)/mypy-cache sdk/python/src examples/agents/deepagents_agent.py
	rm -rf $(SDK_NODE)/lint && mkdir $(SDK_NODE)/lint
	cd sdk/typescript && cp -R package.json tsconfig.json eslint.config.js src test $(CURDIR)/$(SDK_NODE)/lint
	cp tests/agents/node/*.js $(SDK_NODE)/lint
	cd $(SDK_NODE)/lint && npm run --silent lint

# Each set of tools is kept until its list of versions changes. The locks are for a lint and a test that start together.
sdk-tools:
	@mkdir -p $(SDK_PYTHON) $(SDK_NODE)
	@flock $(SDK_PYTHON) sh -ec 'cmp -s "$$1" "$$0/installed" && exit; \
		python3 -m venv --clear "$$0"; \
		"$$0/bin/pip" install --quiet --disable-pip-version-check --requirement "$$1"; \
		cp "$$1" "$$0/installed"' $(SDK_PYTHON) sdk/python/requirements-dev.txt
	@flock $(SDK_NODE) sh -ec 'cmp -s "$$1/package-lock.json" "$$0/installed" && exit; \
		cp "$$1/package.json" "$$1/package-lock.json" "$$0"; \
		npm ci --prefix "$$0" --ignore-scripts --no-audit --no-fund --loglevel error; \
		cp "$$1/package-lock.json" "$$0/installed"' $(SDK_NODE) sdk/typescript
