PYTHON ?= python3
BIN := .venv/bin
# Pinned for the tests, since it has a CPU build. Install that first to spare several GB of CUDA.
TORCH ?= torch==2.13.0

.PHONY: demo test clean

demo: .venv/installed
	mkdir -p demo
	$(BIN)/tfbs-scan --tf CTCF --genome tests/data/chr20_slice.fa.gz --assembly hg19 \
		--out demo/ctcf.bw --force
	head -n 5 demo/ctcf.bed

test: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --no-compile '$(TORCH)' --editable '.[dev,s3]'
	touch $@ .venv/installed

clean:
	rm -rf .venv demo build dist *.egg-info .*_cache
