// The table of the compile options' flags.
#include <llvm/ADT/StringExtras.h>

#include <array>
#include <cctype>

#include "compiler/support/text.h"
#include "compiler/support/try.h"
#include "compiler/support/words.h"

namespace kirc {
namespace {

Error misuse(std::string message) { return {ErrorKind::Option, std::move(message)}; }

template <bool CompileOptions::* Member, bool Value = true>
Status set(CompileOptions& options, const std::string&) {
  options.*Member = Value;
  return {};
}

Status set_arch(CompileOptions& options, const std::string& value) {
  options.arch = value;
  return {};
}

Status set_backend(CompileOptions& options, const std::string& value) {
  if (value != "nvptx" && value != "nvvm")
    return misuse(cat("--backend takes nvptx or nvvm, not ", quote(value)));
  options.backend = value == "nvvm" ? Backend::Nvvm : Backend::Nvptx;
  return {};
}

Status set_level(CompileOptions& options, const std::string& value) {
  if (value.size() != 1 || value[0] < '0' || value[0] > '3')
    return misuse(cat("-O takes 0 to 3, not ", quote(value)));
  options.opt_level = value[0] - '0';
  return {};
}

Status add_define(CompileOptions& options, const std::string& value) {
  const auto [name, expression] = KIRC_TRY(parse_assignment(value, "-D"));
  options.defines[name] = expression;
  return {};
}

Status set_max_registers(CompileOptions& options, const std::string& value) {
  if (!llvm::to_integer(value, options.max_registers, 10) || options.max_registers < 0 ||
      options.max_registers > 255)
    return misuse(cat("--max-registers takes a count up to 255, not ", quote(value)));
  return {};
}

Status set_tiers(CompileOptions& options, const std::string& value) {
  if (value.size() != 1 || value[0] < '0' || value[0] > '2')
    return misuse(cat("--tiers takes 0, 1 or 2, not ", quote(value)));
  options.tiers = value[0] - '0';
  return {};
}

Status set_ptx_version(CompileOptions& options, const std::string& value) {
  if (value.size() != 3 || value[1] != '.' || std::isdigit(value[0]) == 0 || std::isdigit(value[2]) == 0)
    return misuse(cat("--ptx-version takes a version such as 8.0, not ", quote(value)));
  options.min_ptx_version = ((value[0] - '0') * 10) + (value[2] - '0');
  return {};
}

}  // namespace

std::span<const Flag<CompileOptions>> compile_flags() {
  static constexpr auto flags = std::to_array<Flag<CompileOptions>>({
      {"--arch", "sm_90", "The target, or 'native' for this machine's GPU", set_arch},
      {"--backend", "nvptx|nvvm", "What writes the PTX: LLVM (the default) or NVIDIA's libNVVM", set_backend},
      {"-O", "0..3", "The optimisation level; 3 by default", set_level},
      {"-D", "NAME=VALUE", "Give a constant another value", add_define},
      {"--fastmath", "", "Use the hardware's approximate f32 functions, and flush subnormals",
       set<&CompileOptions::fastmath>},
      {"--ftz", "", "Flush f32 subnormals to zero", set<&CompileOptions::flush_subnormals>},
      {"--approx-div", "", "Use approximate f32 division", set<&CompileOptions::approximate_division>},
      {"--approx-sqrt", "", "Use approximate f32 square roots", set<&CompileOptions::approximate_sqrt>},
      {"--no-fma", "", "Round every product before it is added",
       set<&CompileOptions::fuse_multiply_add, false>},
      {"--lineinfo", "", "Record source lines for profilers and sanitizers", set<&CompileOptions::lineinfo>},
      {"-g", "", "Keep all the debug information that NVVM IR has", set<&CompileOptions::debug>},
      {"--max-registers", "N", "The limit for each kernel that sets none of its own", set_max_registers},
      {"--assume", "FACTS", "What holds at every launch: 'small, aligned, x.shape[1] == 8'",
       [](CompileOptions& options, const std::string& facts) {
         options.assume += cat(options.assume.empty() ? "" : ", ", facts);
         return Status();
       }},
      {"--tiers", "0..2", "How far a GPU specialises a kernel for its launches; 2 by default", set_tiers},
      {"--bounds-check", "", "Check every index as the kernel runs", set<&CompileOptions::bounds_check>},
      {"--remarks", "", "Point out costly code", set<&CompileOptions::remarks>},
      {"--ptx-version", "8.0", "The least PTX version, for inline PTX that needs one", set_ptx_version},
      {"--nvvm-option", "FLAG", "One of libNVVM's flags, as in --nvvm-option=-ftz=1",
       [](CompileOptions& options, const std::string& flag) { return apply_nvvm_option(options, flag); }},
      {"--signatures", "KIR", "Declare the kernels of NVVM IR: 'kernel k(x: f32[:]) {}'",
       [](CompileOptions& options, const std::string& text) {
         options.signatures += text + '\n';
         return Status();
       }},
  });
  return flags;
}

Status apply_compile_flags(CompileOptions& options, std::string_view text) {
  FlagForms forms;
  add_forms(forms, compile_flags());
  const std::vector<Word> words = KIRC_TRY(parse_words(text, forms));
  for (const Word& word : words) {
    if (word.flag.empty()) return misuse(cat(quote(word.value), " is not a compile option"));
  }
  return apply_words(options, words, compile_flags());
}

}  // namespace kirc
