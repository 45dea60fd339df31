PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed

.PHONY: install demo test quick lint

# llama.cpp is built without its multimodal library, and for this machine's GPU if it has one.
CUDA := $(shell command -v nvcc > /dev/null && nvidia-smi -L 2> /dev/null | grep -c '^GPU' | grep -v '^0$$')
METAL := $(filter Darwin-arm64,$(shell uname -s)-$(shell uname -m))
GPU_FLAGS := $(if $(CUDA),-DGGML_CUDA=on -DCMAKE_CUDA_ARCHITECTURES=native,$(if $(METAL),-DGGML_METAL=on))
# GCC 12 takes llama.cpp's set-up of Intel's AMX tiles for dead stores, and the first prompt crashes.
AMX := $(shell grep -qs amx_int8 /proc/cpuinfo && $(CXX) -v 2>&1 | grep '^gcc version')
MACHINE_FLAGS := $(strip $(GPU_FLAGS) $(if $(AMX),-DCMAKE_CXX_FLAGS='-fno-tree-dse -fno-dse'))
export CMAKE_ARGS ?= -DLLAVA_BUILD=off $(MACHINE_FLAGS)

install: $(INSTALLED)

# pip compiles llama.cpp once, in about eight minutes, and keeps the wheel in its cache. The cache
# ignores CMAKE_ARGS, so a build with flags for this machine goes without it.
$(INSTALLED): pyproject.toml constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --constraint constraints.txt --editable ".[dev]" \
		$(if $(MACHINE_FLAGS),--no-cache-dir)
	touch $@

demo: install
	$(BIN)/rca demo

# The demo's model takes every core, and one busy core slows it sevenfold.
test: install
	$(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder -m "not alone"
	$(BIN)/pytest -m alone

quick: lint
	$(BIN)/pytest --numprocesses 2 --dist loadfile -m "not (model or service or slow)"

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
