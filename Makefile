PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: install demo test lint

install: $(VENV)/.installed

$(VENV)/.installed: pyproject.toml requirements.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: make PYTHON=python3.12")'
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --editable ".[dev]" \
		|| $(BIN)/pip install --quiet --editable ".[dev]"  # slower, but it reads pip's own settings
	touch $@

demo: install
	$(BIN)/python train.py --config configs/demo.py
	$(BIN)/python eval.py --model runs/demo --split test
	$(BIN)/esim explain "A man plays a guitar." "Someone makes music." --output runs/alignment.png

test: install
	$(BIN)/pytest --quiet --numprocesses 2 --dist worksteal

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
