# rattler-build runs this in a copy of the sources.
set -euo pipefail

export CCACHE_DIR=${CCACHE_DIR:-$SRC_DIR/ccache} CCACHE_COMPILERCHECK=content
export CCACHE_SLOPPINESS=pch_defines,time_macros,include_file_mtime,include_file_ctime

# The flags are those of the build that is tested.
BURNISH_ENV=$PREFIX cmake --preset release -DBUILD_TESTING=OFF -DCMAKE_INSTALL_PREFIX="$PREFIX"
cmake --build build --parallel "${BURNISH_JOBS:-$CPU_COUNT}"
cmake --install build --strip
"$PYTHON" -m pip install --no-build-isolation --no-deps ./python
