.PHONY: run test test-kernels lint dist bench schema vectors

run: ## Build, find or set up a model, and serve routes.yaml
	@bash deploy/local/run.sh

test: ## Install what the tests need, and run them all
	@bash tests/run.sh test

test-kernels: ## The encoder's kernels for Arm and AVX-512, on emulated CPUs
	@bash tests/kernels.sh

lint: ## Formatters, linters and type checks
	@bash tests/run.sh lint

dist: ## A wheel, an archive and a Debian package, in dist/
	@bash deploy/dist/build.sh

bench: bench-decisions bench-paths bench-conversations bench-overhead ## Speed and memory beside the peers: make bench SUITES=FOLDER

bench-%: ## One benchmark of tests/bench, such as: make bench-accuracy SUITES=FOLDER
	@bash tests/run.sh bench $* $(SUITES)

schema: ## Regenerate the config's JSON Schema
	cargo run --locked --release --quiet -- schema > deploy/routes.schema.json

vectors: ## Regenerate the shipped vectors of the presets and the other built-in texts
	cargo build --locked --release --workspace
	"$${CARGO_TARGET_DIR:-target}/release/workbench" pack-vectors src/encoder/shipped.bin
