VENV := .venv
BIN := $(VENV)/bin
PYTHON := python$(shell cat .python-version)
# Or each command that a test starts would compile edgenas again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: install demo test lint board-python

install: $(VENV)/installed

$(VENV)/installed: pyproject.toml .python-version
ifneq ($(shell command -v uv),)
	uv venv --quiet --seed --allow-existing --python $(PYTHON) $(VENV)
	uv pip install --quiet --compile-bytecode --python $(VENV) --upgrade --editable '.[dev]'
else
	@$(PYTHON) -V >/dev/null 2>&1 || { echo "edgenas needs $(PYTHON). Install it, or install uv, which fetches it." >&2; exit 1; }
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --upgrade --upgrade-strategy eager --editable '.[dev]'
endif
	touch $@

# The demo's quick table stays out of your own edgenas folder.
demo: install
	@set -ex; mkdir -p runs; folder=$$(mktemp -d runs/demo-XXXX); export EDGENAS_HOME=$$folder/home; \
	$(BIN)/edgenas profile --device cpu --minutes 0.5; \
	$(BIN)/edgenas search --device cpu --data digits --minutes 2.5 --out $$folder/digits; \
	$(BIN)/edgenas export $$folder/digits; \
	$(BIN)/edgenas validate $$folder/digits --data digits

test: install
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadgroup

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --num-workers auto

# Python 3.6, as on a Jetson Nano, for the tests that play a board. They skip without it.
board-python: $(VENV)/board/installed

$(VENV)/board/installed:
	@mkdir -p $(VENV); old=$$(ls -d "$${PYENV_ROOT:-$$HOME/.pyenv}"/versions/3.6*/bin/python 2>/dev/null | tail -n 1); \
	if [ -n "$$old" ]; then "$$old" -m venv $(VENV)/board; \
	else micromamba create --yes --quiet --prefix $(CURDIR)/$(VENV)/board --channel conda-forge python=3.6 pip; fi
	$(VENV)/board/bin/python -m pip install --quiet pip==21.3.1
	$(VENV)/board/bin/python -m pip install --quiet --only-binary :all: onnxruntime==1.10.0
	touch $@
