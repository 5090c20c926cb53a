PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
TWO_WORKERS = --numprocesses 2 --dist worksteal
# Idle BLAS and OpenMP threads must sleep, or they spin on the other worker's core.
SHARING = OPENBLAS_THREAD_TIMEOUT=4 OMP_WAIT_POLICY=passive

.PHONY: demo test test-wheel test-lowest gpu api

demo: $(VENV)/installed
	$(BIN)/wassermap demo

test: $(VENV)/installed-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/python -m compileall -q src  # for the many commands that the tests start
	$(SHARING) $(BIN)/pytest $(TWO_WORKERS)

# The demo, from a wheel, in a new environment without extras.
test-wheel:
	PYTHON=$(PYTHON) .ci/check-wheel

# The tests, on the lowest versions that pyproject.toml allows.
test-lowest:
	$(PYTHON) -m venv --clear build/lowest
	$(PYTHON) .ci/lowest.py > build/lowest/constraints.txt
	build/lowest/bin/pip install --quiet -c build/lowest/constraints.txt -e ".[test]"
	NUMBA_CACHE_DIR=$(CURDIR)/build/lowest/kernels \
		$(SHARING) build/lowest/bin/pytest $(TWO_WORKERS)

# On a machine with CUDA: the tensors' tests on the GPU, and then its times beside the peers.
gpu: $(VENV)/installed-test
	$(BIN)/python -c "import torch; assert torch.cuda.is_available(), 'PyTorch finds no GPU'"
	$(BIN)/pip install --quiet POT geomloss flash-sinkhorn
	$(BIN)/pytest tests/transport/tensors
	$(BIN)/python benchmarks/gpu.py .

api: $(VENV)/installed-test
	$(BIN)/python docs/write_api.py

$(VENV)/installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/installed-test: $(VENV)/installed
	$(BIN)/pip install --quiet --editable ".[test]"
	touch $@
