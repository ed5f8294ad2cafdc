# Builds the runner against an ExecuTorch of your own, which needs EXECUTORCH_ENABLE_EVENT_TRACER=ON.
cmake_minimum_required(VERSION 3.24)
project(etinspect_runner CXX)

set(ETINSPECT_LIBRARIES "" CACHE STRING "The targets of your kernels and backends, separated by semicolons")

find_package(executorch CONFIG REQUIRED)
find_package(Threads REQUIRED)

add_executable(etinspect_runner runner.cpp)
target_compile_features(etinspect_runner PRIVATE cxx_std_17)
target_compile_definitions(etinspect_runner PRIVATE ET_EVENT_TRACER_ENABLED)

if(TARGET executorch::runtime)
  # The targets of a wheel.
  set(runtime executorch::runtime executorch::etdump)
  set(threadpool executorch::threadpool)
else()
  # The targets of a build from source that was installed.
  set(runtime executorch etdump flatccrt extension_data_loader extension_flat_tensor)
  set(threadpool extension_threadpool)
endif()

if(TARGET ${threadpool})
  list(APPEND runtime ${threadpool})
else()
  target_compile_definitions(etinspect_runner PRIVATE ETINSPECT_NO_THREADPOOL)
endif()

target_link_libraries(etinspect_runner PRIVATE ${runtime} ${ETINSPECT_LIBRARIES} Threads::Threads)
