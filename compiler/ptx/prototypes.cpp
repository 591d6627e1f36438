#include "compiler/ptx/prototypes.h"

#include <charconv>
#include <map>

#include "compiler/ptx/reader.h"
#include "compiler/support/source_text.h"
#include "compiler/support/try.h"

namespace kirc::ptx {
namespace {

// 32 for `.u32`; 0 for a modifier that is no type, such as `.align`.
int64_t bits_of_type(std::string_view modifier) {
  int64_t bits = 0;
  if (modifier.size() > 2) std::from_chars(modifier.data() + 2, modifier.data() + modifier.size(), bits);
  return bits;
}

// `.param .align 8 .b8 pair[16]` has 128.
uint64_t bits_of(Tokens parameter) {
  uint64_t bits = 1;
  for (size_t at = 0; at < parameter.size(); ++at) {
    if (parameter[at].kind == TokenKind::Modifier)
      bits *= std::max<int64_t>(bits_of_type(parameter[at].text), 1);
    if (at > 0 && parameter[at - 1].text == "[") bits *= integer_of(parameter[at]);
  }
  return bits;
}

std::vector<uint64_t> sizes_of(Tokens list) {
  std::vector<uint64_t> sizes;
  for (const Tokens parameter : split_at_commas(list)) sizes.push_back(bits_of(parameter));
  return sizes;
}

}  // namespace

Result<std::optional<std::string>> first_prototype_mismatch(std::span<const Source> modules) {
  using Prototype = std::pair<std::vector<uint64_t>, std::vector<uint64_t>>;
  std::map<std::string, Prototype> seen;
  for (const Source& source : modules) {
    const Source decoded{source.name, KIRC_TRY(decode_text(source))};
    const Module module = KIRC_TRY(read_module(decoded));
    for (const Function& function : module.functions) {
      if (function.is_kernel || !function.has_linkage) continue;
      const std::string name(module.symbols[function.symbol].name);
      const Prototype own(sizes_of(function.results), sizes_of(function.parameters));
      if (seen.try_emplace(name, own).first->second != own) return std::optional(name);
    }
  }
  return std::optional<std::string>();
}

}  // namespace kirc::ptx
