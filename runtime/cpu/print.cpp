// The device's printf, for the formats that `print` makes.
#include <charconv>
#include <cmath>
#include <cstdio>

#include "compiler/support/text.h"
#include "runtime/cpu/execution.h"

namespace kirc::cpu {

void format_print(std::string& out, const char* format, const uint64_t* arguments) {
  for (std::string_view rest = format; !rest.empty();) {
    const auto take = [&](std::string_view prefix) {
      const bool matches = rest.starts_with(prefix);
      if (matches) rest.remove_prefix(prefix.size());
      return matches;
    };
    if (take("%lld")) {
      out += cat(static_cast<int64_t>(*arguments++));
    } else if (take("%llu")) {
      out += cat(*arguments++);
    } else if (take("%s")) {
      out += std::bit_cast<const char*>(*arguments++);
    } else if (const bool with_sign = take("%+f"); with_sign || take("%f")) {
      // Not printf, which follows the locale. A NaN's sign means nothing, and differs between devices.
      const auto value = std::bit_cast<double>(*arguments++);
      std::array<char, 320> digits{};
      if (with_sign && (std::isnan(value) || !std::signbit(value))) out += '+';
      out.append(digits.data(),
                 std::to_chars(digits.begin(), digits.end(), std::isnan(value) ? std::abs(value) : value,
                               std::chars_format::fixed, 6)
                     .ptr);
    } else {
      out += rest[0];
      rest.remove_prefix(rest.starts_with("%%") ? 2 : 1);
    }
  }
}

void flush_printed(Worker& worker) {
  const std::string text = std::exchange(worker.printed, {});
  const std::scoped_lock lock(worker.execution.print_mutex);
  if (worker.execution.options.print) return worker.execution.options.print(text);
  std::fwrite(text.data(), 1, text.size(), stdout);
  std::fflush(stdout);
}

}  // namespace kirc::cpu
