// The device's printf.
#include <clocale>
#include <cmath>
#include <cstdio>
#include <cstring>

#include "compiler/support/text.h"
#include "runtime/cpu/execution.h"

namespace kirc::cpu {
namespace {

// Imported IR may give any address for the format, the arguments or a string.
class Operands {
 public:
  Operands(Thread& thread, SiteId site, const void* arguments)
      : thread_(thread), site_(site), rest_(rest_of_array(thread, site, arguments)) {}

  bool are_inside() const { return are_inside_; }

  // Each argument lies at the next multiple of its size.
  template <class T>
  T take() {
    const size_t end = (-reinterpret_cast<uintptr_t>(rest_.data()) % sizeof(T)) + sizeof(T);
    T value{};
    are_inside_ &= end <= rest_.size();
    if (!are_inside_) return value;
    std::memcpy(&value, rest_.data() + end - sizeof(T), sizeof(T));
    rest_.remove_prefix(end);
    return value;
  }

  const char* string_at(const void* address) {
    const std::string_view bytes = rest_of_array(thread_, site_, address);
    are_inside_ &= bytes.find('\0') != std::string_view::npos;
    return are_inside_ ? static_cast<const char*>(address) : "";
  }

 private:
  Thread& thread_;
  SiteId site_;
  std::string_view rest_;
  bool are_inside_ = true;
};

// As C's printf does in the "C" locale, whichever the host program has chosen.
template <class T>
void append(std::string& out, const std::string& conversion, T value) {
  static const locale_t plain = ::newlocale(LC_ALL_MASK, "C", nullptr);
  const locale_t before = ::uselocale(plain);
  const size_t start = out.size();
  const int length = std::max(std::snprintf(nullptr, 0, conversion.c_str(), value), 0);
  out.resize(start + length);
  std::snprintf(&out[start], length + 1, conversion.c_str(), value);
  ::uselocale(before);
}

}  // namespace

bool format_print(Thread& thread, SiteId site, const void* format, const void* arguments) {
  Operands operands(thread, site, arguments);
  std::string out;
  for (std::string_view rest = operands.string_at(format); !rest.empty();) {
    const size_t last =
        rest[0] == '%' ? rest.find_first_not_of("-+ #0123456789.hl", 1) : std::string_view::npos;
    if (last == std::string_view::npos) {
      out += rest[0];
      rest.remove_prefix(1);
      continue;
    }
    std::string conversion(rest.substr(0, last + 1));
    rest.remove_prefix(last + 1);
    const auto is_one_of = [&](std::string_view letters) {
      return letters.find(conversion.back()) != std::string_view::npos;
    };
    const bool is_long = conversion.find('l') != std::string::npos;
    if (is_one_of("aAeEfFgG")) {    // a NaN's sign means nothing, and differs between devices
      std::erase(conversion, 'l');  // twice, it would make the host's printf take a long double
      const auto value = operands.take<double>();
      append(out, conversion, std::isnan(value) ? std::abs(value) : value);
    } else if (is_one_of("diouxXp") && (is_long || is_one_of("p"))) {
      append(out, conversion, operands.take<uint64_t>());
    } else if (is_one_of("diouxXc") && !is_long) {
      append(out, conversion, operands.take<uint32_t>());
    } else if (is_one_of("s") && !is_long) {
      const auto* address = std::bit_cast<const void*>(operands.take<uintptr_t>());
      append(out, conversion, address == nullptr ? "(null)" : operands.string_at(address));
    } else {
      out += conversion == "%%" ? "%" : conversion;
    }
  }
  if (operands.are_inside()) thread.block->worker->printed += out;
  return operands.are_inside();
}

void flush_printed(Worker& worker) {
  const std::string text = std::exchange(worker.printed, {});
  const std::scoped_lock lock(worker.execution.print_mutex);
  if (worker.execution.options.print) return worker.execution.options.print(text);
  std::fwrite(text.data(), 1, text.size(), stdout);
  std::fflush(stdout);
}

}  // namespace kirc::cpu
