// The Windows API, without the macros that break C++. Empty elsewhere.

#ifndef RNNVM_PLATFORM_WIN32_H_
#define RNNVM_PLATFORM_WIN32_H_

#include "platform/target.h"

#if RNNVM_WINDOWS
#ifndef NOMINMAX
#define NOMINMAX
#endif
#include <windows.h>
#endif

#endif  // RNNVM_PLATFORM_WIN32_H_
