// What the runner reports about the machine that it runs on.
#pragma once

#include <executorch/runtime/backend/interface.h>
#include <sys/auxv.h>
#include <sys/resource.h>
#include <sys/utsname.h>

#include <string>

#if defined(__x86_64__)
#include <cpuid.h>
#endif

namespace etinspect {

// Those that decide which kernels run, under their names in /proc/cpuinfo.
inline std::string cpu_features() {
  std::string names;
  [[maybe_unused]] auto add = [&](unsigned long bits, int bit, const char* name) {
    if (bits >> bit & 1) names += std::string(name) + " ";
  };
#if defined(__aarch64__)
  unsigned long first = getauxval(AT_HWCAP), second = getauxval(AT_HWCAP2);
  add(first, 1, "asimd"), add(first, 10, "asimdhp"), add(first, 20, "asimddp"), add(first, 22, "sve");
  add(second, 1, "sve2"), add(second, 13, "i8mm"), add(second, 14, "bf16"), add(second, 23, "sme");
  add(second, 37, "sme2");
#elif defined(__x86_64__)
  unsigned a = 0, b = 0, c = 0, d = 0;
  if (__get_cpuid(1, &a, &b, &c, &d)) add(c, 28, "avx"), add(c, 12, "fma"), add(c, 29, "f16c");
  if (__get_cpuid_count(7, 0, &a, &b, &c, &d)) {
    add(b, 5, "avx2"), add(b, 16, "avx512f"), add(c, 11, "avx512_vnni"), add(d, 23, "avx512_fp16");
  }
  if (__get_cpuid_count(7, 1, &a, &b, &c, &d)) add(a, 4, "avx_vnni");
#endif
  return names;
}

inline std::string architecture() {
  utsname system{};
  uname(&system);
  return system.machine;
}

inline std::string backend_names() {
  std::string names;
  for (size_t index = 0; index < executorch::runtime::get_num_registered_backends(); index++) {
    names += std::string(executorch::runtime::get_backend_name(index).get()) + " ";
  }
  return names;
}

inline uint64_t peak_memory_bytes() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return usage.ru_maxrss * uint64_t{1024};
}

}  // namespace etinspect
