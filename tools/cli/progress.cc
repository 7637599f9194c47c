#include "tools/cli/progress.h"
#include <string>

namespace rnnvm::cli {
namespace {

constexpr const char* kEraseLine = "\r\033[K";

}  // namespace

Progress::~Progress() {
  if (is_shown_) *terminal_ << kEraseLine << std::flush;
}

void Progress::Show(int64_t done) {
  if (terminal_ == nullptr || Clock::now() < next_) return;
  constexpr int kWidth = 20;
  std::string bar(kWidth * done / total_, '#');
  bar.resize(kWidth, '.');
  *terminal_ << kEraseLine << '[' << bar << "] call " << done << " of "
             << total_ << " (" << 100 * done / total_ << "%)" << std::flush;
  next_ = Clock::now() + kInterval;
  is_shown_ = true;
}

}  // namespace rnnvm::cli
