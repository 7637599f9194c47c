// The error that check reports, for outputs and for layers.

#ifndef RNNVM_TOOLS_CLI_RELATIVE_ERROR_H_
#define RNNVM_TOOLS_CLI_RELATIVE_ERROR_H_

#include <cmath>
#include <limits>

namespace rnnvm::cli {

// The 2-norm of the errors over that of the finite expected values.
class RelativeError {
 public:
  // Returns this element's absolute error. NaN matches NaN, and is infinitely
  // far from all else.
  double Add(double got, double want) {
    if (std::isfinite(want)) want_squares_ += want * want;
    if (got == want || (std::isnan(got) && std::isnan(want))) return 0;
    const double error = std::isnan(got - want)
                             ? std::numeric_limits<double>::infinity()
                             : std::abs(got - want);
    error_squares_ += error * error;
    return error;
  }

  double value() const {
    return error_squares_ > 0 ? std::sqrt(error_squares_ / want_squares_) : 0;
  }

 private:
  double error_squares_ = 0;
  double want_squares_ = 0;
};

}  // namespace rnnvm::cli

#endif  // RNNVM_TOOLS_CLI_RELATIVE_ERROR_H_
