// The device's printf.
#include <clocale>
#include <cmath>
#include <cstdio>
#include <cstring>

#include "compiler/support/text.h"
#include "runtime/cpu/execution.h"

namespace kirc::cpu {
namespace {

// Each argument lies at the next multiple of its size.
template <class T>
T take(const std::byte*& arguments) {
  arguments += -reinterpret_cast<uintptr_t>(arguments) % sizeof(T);
  T value;
  std::memcpy(&value, std::exchange(arguments, arguments + sizeof(T)), sizeof(T));
  return value;
}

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

void format_print(std::string& out, const char* format, const uint64_t* arguments) {
  const auto* next = reinterpret_cast<const std::byte*>(arguments);
  for (std::string_view rest = format; !rest.empty();) {
    const size_t last =
        rest[0] == '%' ? rest.find_first_not_of("-+ #0123456789.hl", 1) : std::string_view::npos;
    if (last == std::string_view::npos) {
      out += rest[0];
      rest.remove_prefix(1);
      continue;
    }
    const std::string conversion(rest.substr(0, last + 1));
    rest.remove_prefix(last + 1);
    const auto is_one_of = [&](std::string_view letters) {
      return letters.find(conversion.back()) != std::string_view::npos;
    };
    const bool is_long = conversion.find('l') != std::string::npos;
    if (is_one_of("aAeEfFgG")) {  // a NaN's sign means nothing, and differs between devices
      const auto value = take<double>(next);
      append(out, conversion, std::isnan(value) ? std::abs(value) : value);
    } else if (is_one_of("diouxXp") && (is_long || is_one_of("p"))) {
      append(out, conversion, take<uint64_t>(next));
    } else if (is_one_of("diouxXc") && !is_long) {
      append(out, conversion, take<uint32_t>(next));
    } else if (is_one_of("s") && !is_long) {
      append(out, conversion, std::bit_cast<const char*>(take<uintptr_t>(next)));
    } else {
      out += conversion == "%%" ? "%" : conversion;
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
