#include "tools/python/gil.h"

#include <atomic>
#include <cfenv>
#include <chrono>
#include <thread>

namespace rnnvm::python {
namespace {

using nb::literals::operator""_a;

std::atomic<bool> is_exiting = false;
std::atomic<int> working_threads = 0;

void AwaitWorkingThreads() {
  // A thread that waits for a pipe never stops, and does no harm.
  const auto deadline =
      std::chrono::steady_clock::now() + std::chrono::seconds(3);
  is_exiting = true;
  while (working_threads > 0 && std::chrono::steady_clock::now() < deadline)
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
}

bool IsMainThread() {
  const nb::object main_thread =
      nb::module_::import_("threading").attr("main_thread");
  const nb::object main = CallPython(main_thread);
  const nb::object id = CallPython([&] { return nb::getattr(main, "ident"); });
  return nb::cast<uint64_t>(id) == PyThread_get_thread_ident();
}

}  // namespace

void StopWorkAtExit() {
  Py_AtExit(AwaitWorkingThreads);
  nb::module_::import_("os").attr("register_at_fork")(
      "after_in_child"_a = nb::cpp_function([] { working_threads = 0; }));
}

void SleepUntilExit() {
  for (;;) std::this_thread::sleep_for(std::chrono::hours(1));
}

void HandleSignals() {
  if (PyErr_CheckSignals() != 0) nb::raise_python_error();
}

void WithoutGil::Release() {
  ++working_threads;
  thread_ = PyEval_SaveThread();
}

void WithoutGil::Acquire() {
  --working_threads;
  if (is_exiting) SleepUntilExit();
  CallPython(PyEval_RestoreThread, thread_);
}

bool WithoutGil::HostWantsToStop() {
  if (is_exiting || !handles_signals_) return is_exiting;
  Acquire();
  // Python code must not inherit a run's flushing of denormals.
  std::fenv_t float_mode;
  std::fegetenv(&float_mode);
  std::fesetenv(FE_DFL_ENV);
  try {
    HandleSignals();
    handles_signals_ = IsMainThread();
  } catch (const std::exception&) {
    raised_ = std::current_exception();
  }
  std::fesetenv(&float_mode);
  Release();
  return raised_ != nullptr;
}

void WithoutGil::ThrowIfStopped() {
  if (raised_ != nullptr) std::rethrow_exception(raised_);
  if (!is_exiting) return;
  --working_threads;
  SleepUntilExit();
}

void WithoutGil::HandleSignalsNow() {
  if (HostWantsToStop()) ThrowIfStopped();
}

}  // namespace rnnvm::python
