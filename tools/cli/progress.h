// A line on a terminal that counts the calls of a long run.

#ifndef RNNVM_TOOLS_CLI_PROGRESS_H_
#define RNNVM_TOOLS_CLI_PROGRESS_H_

#include <chrono>
#include <cstdint>
#include <ostream>

namespace rnnvm::cli {

class Progress {
 public:
  using Clock = std::chrono::steady_clock;
  static constexpr std::chrono::milliseconds kInterval{500};

  // Shows nothing if `terminal` is null, or if the run ends within kInterval.
  Progress(std::ostream* terminal, int64_t total)
      : terminal_(terminal), total_(total) {}
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  // Erases the line.
  ~Progress();

  void Show(int64_t done);

 private:
  std::ostream* terminal_;
  int64_t total_;
  Clock::time_point next_ = Clock::now() + kInterval;
  bool is_shown_ = false;
};

}  // namespace rnnvm::cli

#endif  // RNNVM_TOOLS_CLI_PROGRESS_H_
