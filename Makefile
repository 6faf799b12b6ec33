.PHONY: run test lint accuracy schema

run: ## Build, find or set up a model, and serve routes.yaml
	@bash deploy/local/run.sh

test: ## Install what the tests need, and run them all
	@bash tests/run.sh test

lint: ## Formatters, linters and type checks
	@bash tests/run.sh lint

accuracy: ## Routing accuracy beside semantic-router: make accuracy SUITES=FOLDER
	@bash tests/run.sh bench accuracy "$(SUITES)"

schema: ## Regenerate the config's JSON Schema
	cargo run --locked --quiet -- schema > deploy/routes.schema.json
