PYTHON ?= python3
VENV ?= .venv
CLASSIC ?= .venv-classic
ONEDL ?= .venv-onedl
WINDOWS ?= .venv-windows
DOWNSTREAM := $(abspath $(CLASSIC))/downstream
# The release that the tests were last run with. Set TORCH=torch for the newest one.
TORCH ?= torch==2.13.0; python_version >= '3.11'
JOBS ?= 2
SOURCES := setup.cfg setup.py $(wildcard mmlabelcheck/formats/*/*.c)

# Without the overrides, Wine's own C++ libraries are loaded, and torch aborts on import.
WINE := WINEPREFIX=$(abspath $(WINDOWS))/wine WINEDEBUG=-all LC_ALL=C.UTF-8 \
  WINEDLLOVERRIDES='msvcp140,vcruntime140,vcruntime140_1,ucrtbase,concrt140,vcomp140=n,b' \
  PYTHONPATH='Z:$(CURDIR)' wine $(WINDOWS)/python/python.exe
WINDOWS_TESTS := tests/windows tests/engine/test_worker.py tests/core/test_shell.py \
  tests/plugin/test_jobs.py tests/sandbox tests/engine/test_saved_check.py

SHELL := bash
.SHELLFLAGS := -o pipefail -c
.PHONY: demo test test-slow format lint test-classic test-onedl test-windows test-gpu
.PHONY: test-browser test-weights
.PHONY: sweep deep-sweep mutants init-sweep downstream benchmarks fuzz docs

demo: $(VENV)/.ready
	$(VENV)/bin/mmlabelcheck demo

test: $(VENV)/.ready
	$(VENV)/bin/python -m pytest -q -n $(JOBS) -m 'not slow'

test-slow: $(VENV)/.ready
	$(VENV)/bin/python -m pytest -q -n $(JOBS) -m slow

# It needs chromium on PATH, or its path in CHROMIUM.
test-browser: $(VENV)/.ready
	$(VENV)/bin/python -m pip install -q -e '.[browser]'
	$(VENV)/bin/python -m pytest -q -m browser tests/auditing tests/report

# It downloads the backbone of `audit`, once.
test-weights: $(VENV)/.ready
	$(VENV)/bin/python -m pytest -q -n $(JOBS) -m weights tests/auditing tests/test_manual.py

format: $(VENV)/.linters
	$(VENV)/bin/ruff check -q --select I --fix .
	$(VENV)/bin/ruff format -q .

lint: $(VENV)/.linters
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports

test-classic: $(CLASSIC)/.ready
	$(CLASSIC)/bin/python -m pytest -q -n $(JOBS) --require-operators

test-onedl: $(ONEDL)/.ready
	$(ONEDL)/bin/python -m pytest -q -n $(JOBS) --require-operators

# Windows Python under Wine runs the demo and the tests. PowerShell is its build for Linux.
test-windows: $(WINDOWS)/.ready
	$(WINE) -m pytest -q -n $(JOBS) -m windows $(WINDOWS_TESTS) </dev/null 2>&1 | cat
	PATH="$(abspath $(WINDOWS))/powershell/bin:$$PATH" \
	  $(VENV)/bin/python -m pytest -q tests/core/test_shell.py

# In the environment that you train in: make test-gpu GPU_PYTHON=python
test-gpu: $(if $(GPU_PYTHON),,$(VENV)/.ready)
	$(or $(GPU_PYTHON),$(VENV)/bin/python) -m pytest -q -rs tests/gpu

sweep: $(VENV)/.ready
	$(VENV)/bin/python tools/sweep.py

deep-sweep: $(CLASSIC)/.ready
	$(CLASSIC)/bin/python tools/deep_sweep.py

# To repeat a run: make mutants SEED=7
mutants: $(CLASSIC)/.ready
	$(CLASSIC)/bin/python tools/mutants.py $(if $(SEED),--seed $(SEED)) $(if $(COUNT),--count $(COUNT))

init-sweep: $(CLASSIC)/.ready
	$(CLASSIC)/bin/python tools/init_sweep.py

downstream: $(DOWNSTREAM)/.ready
	PYTHONPATH=$(DOWNSTREAM)/new $(CLASSIC)/bin/python tools/sweep.py \
	  $(DOWNSTREAM)/new/mmyolo $(DOWNSTREAM)/new/mmrotate $(DOWNSTREAM)/old/mmseg $(DOWNSTREAM)/old/mmdet
	PYTHONPATH=$(DOWNSTREAM)/new OLD_HOSTS=$(DOWNSTREAM)/old \
	  $(CLASSIC)/bin/python -m pytest -q -n $(JOBS) tests/downstream

# For some of them: make benchmarks ONLY='coco start'
benchmarks: $(VENV)/.ready
	$(VENV)/bin/python -m pip install -q ultrafast-pycocotools
	$(VENV)/bin/python benchmarks/run.py $(ONLY)

fuzz: $(VENV)/.ready
	PYTHON=$(VENV)/bin/python sh tools/fuzz.sh

docs: $(VENV)/.ready
	$(VENV)/bin/python tools/reference.py

# opencv-python needs the system's libGL. Where that is missing, its headless twin takes its place.
define cope_without_libgl
	$(1)/bin/python -c 'import cv2' 2>/dev/null || { \
	  $(1)/bin/python -m pip uninstall -qy opencv-python && \
	  $(1)/bin/python -m pip install -q --force-reinstall --no-deps opencv-python-headless; }
endef

$(VENV)/.ready: $(SOURCES)
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/python -m pip install -q "$(TORCH)" -e '.[standalone,test]'
	$(call cope_without_libgl,$(VENV))
	$(VENV)/bin/python -m compileall -q mmlabelcheck # pip does this unless the install is editable
	touch $@

$(VENV)/.linters: $(VENV)/.ready
	$(VENV)/bin/python -m pip install -q -e '.[lint]'
	touch $@

$(CLASSIC)/bin/python:
	micromamba create -qy -p $(abspath $(CLASSIC)) -c conda-forge \
	  python=3.8 'mmcv=2.1.0=cpu*' 'pytorch=2.1.*=cpu*' pip

$(CLASSIC)/.ready: $(SOURCES) | $(CLASSIC)/bin/python
	$(CLASSIC)/bin/python -m pip install -q 'opencv-python-headless<4.11' -e '.[mmseg,mmdet,test]'
	$(CLASSIC)/bin/python -m compileall -q mmlabelcheck
	touch $@

# In folders of their own, so that the classic stack stays as it is. MMYOLO and MMRotate refuse its
# versions of mmcv and mmdet until their limits are raised.
$(DOWNSTREAM)/.ready: | $(CLASSIC)/.ready
	$(CLASSIC)/bin/python -m pip install -q --no-deps --target $(DOWNSTREAM)/new \
	  mmyolo==0.6.0 mmrotate==1.0.0rc1 torchvision==0.16.2 e2cnn==0.2.3 ultralytics==8.4.190 \
	  albumentations==1.3.1 qudida scikit-image scikit-learn imageio joblib lazy_loader psutil \
	  PyWavelets threadpoolctl tifffile requests certifi charset_normalizer idna urllib3
	sed -i.released -e "s/^mmcv_maximum_version = .*/mmcv_maximum_version = '2.2.0'/" \
	  -e "s/^mmdet_maximum_version = .*/mmdet_maximum_version = '4.0.0'/" \
	  $(DOWNSTREAM)/new/mmyolo/__init__.py $(DOWNSTREAM)/new/mmrotate/__init__.py
	$(CLASSIC)/bin/python -m pip install -q --no-deps --target $(DOWNSTREAM)/old \
	  mmcv==1.7.2 mmsegmentation==0.30.0 mmdet==2.28.2
	touch $@

# The folder lib would hide Python's own Lib, since Wine ignores the case of names.
$(WINDOWS)/.ready: setup.cfg | $(VENV)/.ready
	rm -rf $(WINDOWS)
	micromamba create -qy -p $(abspath $(WINDOWS))/powershell -c conda-forge powershell
	micromamba create -qy -p $(abspath $(WINDOWS))/python --platform win-64 -c conda-forge python=3.10
	rm -rf $(WINDOWS)/python/lib
	$(VENV)/bin/python -m pip install -q 'uv>=0.9'
	$(VENV)/bin/uv pip install -q --python $(VENV)/bin/python \
	  --python-platform windows --python-version 3.10 --target $(WINDOWS)/python/Lib/site-packages \
	  -r pyproject.toml --extra standalone --extra test torch==2.1.2 'numpy<2' 'opencv-python<4.11'
	$(WINE) -c 'import torch' </dev/null 2>&1 | cat
	mkdir $(WINDOWS)/drive_d
	ln -s ../../drive_d $(WINDOWS)/wine/dosdevices/d:
	touch $@

# This compiles mmcv, which takes about 20 minutes on two cores.
$(ONEDL)/.ready: $(SOURCES)
	$(PYTHON) -m venv $(ONEDL)
	$(ONEDL)/bin/python -m pip install -q "$(TORCH)" ninja psutil wheel 'setuptools<80'
	. $(ONEDL)/bin/activate && pip install -q --no-build-isolation onedl-mmcv==2.3.6
	$(ONEDL)/bin/python -m pip install -q \
	  onedl-mmengine onedl-mmsegmentation onedl-mmdetection -e '.[test]'
	$(call cope_without_libgl,$(ONEDL))
	touch $@
