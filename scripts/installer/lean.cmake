# Read by llama.cpp's own project(). llama-cpp-python forces this option on in CMake's cache, which builds
# a library that nothing loads and takes nearly half of the time. A plain variable hides the cached one.
set(LLAMA_BUILD_COMMON OFF)

# gcc 12 miscompiles llama.cpp's AMX code (see docs/performance.md), and a native build has no option to
# leave it out. Only x86 compilers know this flag; it wins over -march=native in either order.
include(CheckCXXCompilerFlag)
check_cxx_compiler_flag(-mno-amx-int8 EDGE_HERON_CAN_DROP_AMX)
if(EDGE_HERON_CAN_DROP_AMX)
    add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-mno-amx-int8>" "$<$<COMPILE_LANGUAGE:C>:-mno-amx-int8>")
endif()
