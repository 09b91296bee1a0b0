# Builds and tests with a pinned toolchain, which it installs into .toolchain/ as needed.
# docs/building.md describes the targets, and how to use plain CMake instead.

CONDA ?= $(notdir $(shell command -v micromamba || command -v mamba || command -v conda))
JOBS ?= $(shell nproc)
SUITES ?= grid
ARITHMETIC ?= f32
TOOLS := $(CURDIR)/.toolchain
SLANG := $(TOOLS)/slang/lib/python3.12/site-packages/slangtorch/bin
BUILD_TOOLS := .toolchain/build/etc/vulkan/icd.d/lavapipe.json

export PATH := $(TOOLS)/build/bin:$(TOOLS)/test/bin:$(TOOLS)/lint/bin:$(PATH):$(TOOLS)/wasm/bin:$(SLANG)
export CMAKE_PREFIX_PATH := $(TOOLS)/build:$(TOOLS)/test
export CMAKE_GENERATOR := Ninja
export EM_BINARYEN_ROOT := $(TOOLS)/binaryen

CONFIGURE := cmake -S . --log-level=WARNING -DANYMUL_WEBGPU=ON -DCMAKE_BUILD_RPATH=$(TOOLS)/build/lib
WITH_TESTS := -DANYMUL_TESTS=ON -DPython3_EXECUTABLE=$(TOOLS)/test/bin/python
WITH_LLAMA := -DANYMUL_LLAMA_SOURCE=$(TOOLS)/llama/source -DANYMUL_LLAMA_LIBRARIES=$(TOOLS)/llama/lib
LAVAPIPE := $(TOOLS)/build/share/vulkan/icd.d/lvp_icd.$(shell uname -m).json

.PHONY: all demo js windows bench-peers bench-onnx clean
.PHONY: test test-js test-ggml test-ggml-models configure-all lint format

# ---- Building and measuring ----------------------------------------------------------------------

all: $(BUILD_TOOLS)
	$(CONFIGURE) -B build -DANYMUL_TESTS=OFF -DANYMUL_LLAMA_SOURCE=
	cmake --build build -j $(JOBS)

demo: all
	build/anymul check --only types,Q4_K
	build/anymul bench --type Q4_K -m 4096 -k 4096 -n 1,16

js: $(BUILD_TOOLS) .toolchain/wasm/installed .toolchain/binaryen/installed
	cd bindings/js && npm ci && npm run build

windows: $(BUILD_TOOLS)
	cmake -S . -B build/windows --log-level=WARNING -DANYMUL_TESTS=OFF -DANYMUL_WEBGPU=OFF \
	    -DCMAKE_SYSTEM_NAME=Windows -DCMAKE_C_COMPILER=x86_64-w64-mingw32-gcc
	cmake --build build/windows -j $(JOBS) --target package

bench-peers: configure-all
	cmake --build build -j $(JOBS) --target anymul_command ggml_peer
	build/anymul bench --suite $(SUITES) $(BENCH_FLAGS) --csv > build/anymul.csv
	LD_LIBRARY_PATH=$(TOOLS)/build/lib build/ggml_peer $(TOOLS)/llama/lib/libggml-vulkan.so \
	    < build/anymul.csv > build/ggml.csv
	python tools/bench/report.py build/anymul.csv build/ggml.csv

bench-onnx: all .toolchain/test/installed
	npm install --prefix tools/bench/peers/onnx
	build/anymul bench --backend webgpu --grid --type Q4_0 $(BENCH_FLAGS) --csv > build/anymul.csv
	LD_LIBRARY_PATH=$(TOOLS)/build/lib node tools/bench/peers/onnx/peer.js $(ARITHMETIC) \
	    < build/anymul.csv > build/onnx.csv
	python tools/bench/report.py build/anymul.csv build/onnx.csv

clean:
	rm -rf build bindings/js/dist bindings/js/build

# ---- Testing, on lavapipe whichever GPU the machine has ------------------------------------------

# wgpu-native would also load the system's OpenGL drivers, so EGL is given none. Most of the time
# goes to lavapipe's compiler, which is a quarter quicker without optimizing. Its cache ignores
# the subgroup size, which depends on the CPU, so the tests fix that at 8 and have a cache of their own.
ON_LAVAPIPE := VK_DRIVER_FILES=$(LAVAPIPE) LD_LIBRARY_PATH=$(TOOLS)/build/lib:$(TOOLS)/test/lib \
               VK_LAYER_PATH=$(TOOLS)/test/share/vulkan/explicit_layer.d __EGL_VENDOR_LIBRARY_DIRS= \
               GALLIVM_PERF=nopt LP_NATIVE_VECTOR_WIDTH=256 \
               MESA_SHADER_CACHE_DIR=$(CURDIR)/build/shader-cache-8
CTEST = ctest -j $(JOBS) --output-on-failure --no-tests=error $(CTEST_FLAGS)

# A driver that has been unloaded would leave its globals behind as nameless leaks.
test: export VK_LOADER_DISABLE_DYNAMIC_LIBRARY_UNLOADING := 1
test: export LSAN_OPTIONS := suppressions=$(CURDIR)/tests/driver_leaks.supp:print_suppressions=0
test: all .toolchain/test/installed
	$(CONFIGURE) -B build/test $(WITH_TESTS) -DANYMUL_SANITIZE=address,undefined \
	    -DCMAKE_BUILD_TYPE=Debug -DCMAKE_C_FLAGS_DEBUG=-O1 -DANYMUL_BULK_COMMAND=$(CURDIR)/build/anymul
	cmake --build build/test -j $(JOBS)
	$(ON_LAVAPIPE) $(CTEST) --test-dir build/test

test-js: js
	cd bindings/js && $(ON_LAVAPIPE) npm test

test-ggml: configure-all
	cmake --build build -j $(JOBS) --target anymul_command integrations/ggml/all tools/bench/peers/all tests/ggml/all \
	    tests/ggml_ops/all
	$(ON_LAVAPIPE) $(CTEST) --test-dir build --tests-regex ggml

test-ggml-models: configure-all .toolchain/models/installed
	PATH="$(TOOLS)/models/bin:$$PATH" tests/ggml/make-models.sh $(TOOLS)/llama/source build/models
	$(CONFIGURE) -B build -DANYMUL_TEST_MODELS=$(CURDIR)/build/models
	$(MAKE) test-ggml CTEST_FLAGS="--label-regex model"
	cmake --build build -j $(JOBS) --target generate_traced
	$(ON_LAVAPIPE) $(CTEST) --test-dir build --tests-regex generate.smollm2

configure-all: $(BUILD_TOOLS) .toolchain/test/installed
	integrations/ggml/fetch-llama.sh $(TOOLS)/llama
	$(CONFIGURE) -B build $(WITH_TESTS) $(WITH_LLAMA)

# ---- Linting -------------------------------------------------------------------------------------

sources = $(wildcard $(shell git ls-files --cached --others --exclude-standard $(1)))
C_AND_GLSL = $(call sources,'*.[ch]' '*.comp' '*.glsl')

lint: configure-all js .toolchain/lint/installed
	@clang-format --dry-run --Werror $(C_AND_GLSL)
	ruff format --check
	ruff check
	mypy --strict --python-executable $(TOOLS)/test/bin/python $(call sources,'*.py' ':!tests')
	shellcheck .ci/run $(call sources,'*.sh')
	cd bindings/js && npm run lint
	cmake --build build --target anymul_spirv anymul_wgsl
	run-clang-tidy -quiet -hide-progress -j $(JOBS) -p build

format: .toolchain/lint/installed
	@clang-format -i $(C_AND_GLSL)
	ruff check --select I --fix
	ruff format

# ---- The toolchain -------------------------------------------------------------------------------

.toolchain/%/installed: toolchain/%.yml
	$(if $(CONDA),,$(error The toolchain comes from conda-forge: install micromamba, mamba or conda))
	rm -rf $(@D)
	$(CONDA) env create --quiet --yes --prefix $(CURDIR)/$(@D) --file $<
	touch $@

.toolchain/slang/installed: export PIP_NO_DEPS := 1

# The toolchain's loader looks here besides the system's directories, and a real GPU still comes first.
$(BUILD_TOOLS): .toolchain/build/installed .toolchain/slang/installed
	mkdir -p $(@D)
	chmod +x $(SLANG)/slangc
	cp $(LAVAPIPE) $@
