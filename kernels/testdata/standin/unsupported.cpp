// Every other driver call exists, so that programs link, and fails when made.
#include <cstdio>

// cuda.h would declare these names with their real arguments.
constexpr int kNotSupported = 801;

#define UNSUPPORTED(name)                                             \
  extern "C" __attribute__((weak)) int name() {                       \
    fputs("stand-in driver: " #name " is not imitated\n", stderr);    \
    return kNotSupported;                                             \
  }

#include "driver_calls.inc"
