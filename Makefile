PYTHON ?= python3
BIN := .venv/bin
UV := .uv/bin/uv
INSTALL := $(UV) pip install --quiet --compile-bytecode --python $(BIN)/python \
	--only-binary :all: --no-binary lfstudio

.PHONY: demo install test lint

demo: install
	$(BIN)/lfstudio demo

install: .venv/.installed

test: lint .venv/.browser
	$(BIN)/pytest

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# Any Python can install uv, which then finds or downloads the one in .python-version.
$(UV):
	$(PYTHON) -m venv .uv
	.uv/bin/pip install --quiet uv

.venv/.created: .python-version | $(UV)
	$(UV) venv --quiet --clear .venv
	touch $@

.venv/.installed: .venv/.created pyproject.toml
	$(INSTALL) --excludes excludes.txt --editable .
	touch $@

# The tests run the capsule network and Snorkel's own label model, so they need torch.
# UV_TORCH_BACKEND=cpu selects its smaller build.
.venv/.dev: .venv/.installed
	$(INSTALL) --editable '.[dev,dask,torch]'
	touch $@

.venv/.browser: .venv/.dev
	command -v chromium || command -v chromium-browser || $(BIN)/playwright install chromium
	touch $@
