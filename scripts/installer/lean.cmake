# Read by llama.cpp's own project(). llama-cpp-python forces this option on in CMake's cache, which builds
# a library that nothing loads and takes nearly half of the time. A plain variable hides the cached one.
set(LLAMA_BUILD_COMMON OFF)
