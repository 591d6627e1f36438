#include "compiler/support/target.h"

#include <llvm/ADT/StringRef.h>

#include <array>
#include <cctype>
#include <climits>
#include <ranges>

#include "compiler/support/capability.h"
#include "compiler/support/text.h"

namespace kirc {
namespace {

constexpr auto targets = std::to_array<Target>({
    {"sm_35", 35, 32},    {"sm_37", 37, 41},    {"sm_50", 50, 40},    {"sm_52", 52, 41},
    {"sm_53", 53, 42},    {"sm_60", 60, 50},    {"sm_61", 61, 50},    {"sm_62", 62, 50},
    {"sm_70", 70, 60},    {"sm_72", 72, 61},    {"sm_75", 75, 63},    {"sm_80", 80, 70},
    {"sm_86", 86, 71},    {"sm_87", 87, 74},    {"sm_88", 88, 90},    {"sm_89", 89, 78},
    {"sm_90", 90, 78},    {"sm_90a", 90, 80},   {"sm_100", 100, 86},  {"sm_100a", 100, 86},
    {"sm_100f", 100, 88}, {"sm_103", 103, 88},  {"sm_103a", 103, 88}, {"sm_103f", 103, 88},
    {"sm_110", 110, 90},  {"sm_110a", 110, 90}, {"sm_110f", 110, 90}, {"sm_120", 120, 87},
    {"sm_120a", 120, 87}, {"sm_120f", 120, 88}, {"sm_121", 121, 88},  {"sm_121a", 121, 88},
    {"sm_121f", 121, 88},
});

}  // namespace

int capability_in(std::string_view target) {
  llvm::StringRef name = target;
  int capability = 0;
  if (!name.consume_front("sm_") && !name.consume_front("compute_")) return 0;
  if (!name.consume_back("a")) name.consume_back("f");
  return name.getAsInteger(10, capability) ? 0 : capability;
}

Result<Target> find_target(std::string_view name) {
  constexpr std::string_view virtual_prefix = "compute_";
  if (name.empty()) name = default_arch;
  const std::string wanted =
      name.starts_with(virtual_prefix) ? cat("sm_", name.substr(virtual_prefix.size())) : cat(name);
  for (const Target& target : targets) {
    if (target.name == wanted) return target;
  }
  const Error error =
      Error(ErrorKind::Option, cat("unknown target ", quote(name)))
          .note("the targets are " + join(targets, ", ", [](const Target& target) { return target.name; }));
  const Result<Target> below = target_for_device(capability_in(name), INT_MAX);
  if (!below) return error;
  return Error(error).note(cat("for a GPU that kirc does not know, name the one below it: ", below->name));
}

Result<Target> target_for_device(int capability, int max_ptx) {
  for (const Target& target : std::views::reverse(targets)) {
    const bool is_plain = std::isdigit(target.name.back()) != 0;
    if (is_plain && target.sm <= capability && target.min_ptx <= max_ptx) return target;
  }
  return Error(ErrorKind::Environment, cat("this GPU has compute capability ", capability / 10, '.',
                                           capability % 10, "; kirc needs 3.5 or later"));
}

std::string ptx_version_text(int version) { return cat(version / 10, '.', version % 10); }

int ptx_version_of(std::string_view ptx) {
  constexpr std::string_view directive = ".version ";
  const size_t at = ptx.find(directive);
  const std::string_view number = at == std::string_view::npos ? "" : ptx.substr(at + directive.size(), 3);
  return number.size() == 3 ? ((number[0] - '0') * 10) + (number[2] - '0') : 0;
}

int ptx_version_for_cuda(int cuda_version) {
  const int major = cuda_version / 1000;
  const int minor = cuda_version % 1000 / 10;
  if (major <= 9) return 60;
  if (major == 10) return 63 + minor;
  if (major == 12 && minor >= 6) return 79 + minor;  // 12.6 brought no new PTX
  return ((major - 4) * 10) + minor;
}

std::string cuda_release_for_ptx(int ptx_version) {
  int release = 9000;
  const auto last_minor = [&] { return release < 11000 ? 20 : release < 12000 ? 80 : 90; };
  while (ptx_version_for_cuda(release) < ptx_version)
    release += release % 1000 == last_minor() ? 1000 - last_minor() : 10;
  return cat(release / 1000, '.', release % 1000 / 10);
}

}  // namespace kirc
