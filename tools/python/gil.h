// Work without the GIL that still obeys Ctrl-C and the interpreter's exit.

#ifndef RNNVM_TOOLS_PYTHON_GIL_H_
#define RNNVM_TOOLS_PYTHON_GIL_H_

#include <nanobind/nanobind.h>

#include <exception>
#include <utility>

#include "vm/interruptible_run.h"

namespace rnnvm::python {

namespace nb = nanobind;

// Makes the exit of the process wait for work without the GIL to stop, since
// that work uses static objects.
void StopWorkAtExit();

[[noreturn]] void SleepUntilExit();

// For calls that may take the GIL, as all Python code does. Before Python 3.14,
// a daemon thread that does so at exit is unwound by pthread_exit. That would
// run destructors without the GIL, and abort in a noexcept function.
template <typename Function, typename... Arguments>
auto CallPython(const Function& function, Arguments&&... arguments) {
  try {
    return function(std::forward<Arguments>(arguments)...);
  } catch (const std::exception&) {
    throw;
  } catch (...) {
    SleepUntilExit();
  }
}

// Runs Python's signal handlers, and throws what one raises.
void HandleSignals();

// Releases the GIL for its lifetime. As an interrupt it runs Python's signal
// handlers, and stops if one raises or Python exits.
class WithoutGil final : public vm::Interrupt {
 public:
  WithoutGil() { Release(); }
  ~WithoutGil() override { Acquire(); }

  // These throw what a handler has raised. The second does not wait for the
  // next poll to run the handlers.
  void ThrowIfStopped();
  void HandleSignalsNow();

 private:
  bool HostWantsToStop() override;
  void Release();
  void Acquire();

  PyThreadState* thread_ = nullptr;
  bool handles_signals_ = true;  // Until it is known not to be the main thread.
  std::exception_ptr raised_;
};

}  // namespace rnnvm::python

#endif  // RNNVM_TOOLS_PYTHON_GIL_H_
