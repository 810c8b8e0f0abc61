PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
# uv does not compile bytecode, so without a cache every process would compile TensorFlow's modules again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-cv lint

demo: .venv/installed
	$(BIN)/tfssl train

# Each worker has one core, on which more threads would only spin.
test: export OMP_NUM_THREADS = 1
test: export TF_NUM_INTRAOP_THREADS = 1
test: .venv/installed-dev
	$(BIN)/pytest -n 2 --dist worksteal -q -m "not cv"

# keras-cv needs an older Keras than users otherwise get, so its tests have an environment of their own.
test-cv: export OMP_NUM_THREADS = 1
test-cv: export TF_NUM_INTRAOP_THREADS = 1
test-cv: .venv/cv/installed
	.venv/cv/bin/pytest -q -m cv

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

$(BIN)/python:
	$(PYTHON) -m venv .venv

$(BIN)/uv: | $(BIN)/python
	$(BIN)/pip install --quiet uv

.venv/installed: setup.cfg | $(BIN)/python
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/installed-dev: setup.cfg | $(BIN)/uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --editable '.[dev,hub,onnx]'
	touch $@ .venv/installed

.venv/cv/installed: setup.cfg | $(BIN)/uv
	$(BIN)/uv venv --quiet --allow-existing --python $(BIN)/python .venv/cv
	$(BIN)/uv pip install --quiet --python .venv/cv/bin/python --editable '.[dev,cv,onnx]'
	touch $@
