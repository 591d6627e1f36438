#include "compiler/kir/stated_rules.h"

#include <algorithm>
#include <set>

#include "compiler/support/text.h"

namespace kirc::kir {
namespace {

struct Rule {
  std::string_view word;
  void (*apply)(Arithmetic&);
};

// They are applied in this order, so `no_fma` wins.
constexpr auto rules = std::to_array<Rule>({
    {"wrapping", [](Arithmetic& to) { to.integers_wrap = true; }},
    {"ptx_conversions", [](Arithmetic& to) { to.ptx_conversions = true; }},
    {"fuse_inlined", [](Arithmetic& to) { to.fusion = Fusion::AfterInlining; }},
    {"no_fma", [](Arithmetic& to) { to.fusion = Fusion::Never; }},
    {"ftz", [](Arithmetic& to) { to.flush_subnormals = true; }},
    {"approx_div", [](Arithmetic& to) { to.approximate_division = true; }},
    {"approx_sqrt", [](Arithmetic& to) { to.approximate_sqrt = true; }},
});

std::set<std::string_view> known_words(const syntax::Rules& item, Reporter& reporter) {
  std::set<std::string_view> words;
  for (const syntax::Name& word : item.words) {
    if (std::ranges::count(rules, word.text, &Rule::word) > 0) {
      words.insert(word.text);
    } else {
      reporter.error(word.span, cat("unknown rule of arithmetic ", quote(word.text), "; the rules are ",
                                    join(rules, ", ", [](const Rule& rule) { return rule.word; })));
    }
  }
  return words;
}

}  // namespace

Arithmetic stated_arithmetic(std::span<const std::unique_ptr<syntax::File>> files, Reporter& reporter) {
  std::set<std::string_view> agreed;
  const syntax::Item* first = nullptr;
  for (const auto& file : files) {
    for (const syntax::Item& item : file->items) {
      const auto* stated = std::get_if<syntax::Rules>(&item.node);
      if (stated == nullptr) continue;
      std::set<std::string_view> words = known_words(*stated, reporter);
      if (first == nullptr) {
        first = &item;
        agreed = std::move(words);
      } else if (words != agreed) {
        reporter.error(item.span, "the sources of one compile must state the same rules of arithmetic");
        reporter.note(first->span, "other rules are stated here");
      }
    }
  }
  Arithmetic arithmetic;
  for (const Rule& rule : rules) {
    if (agreed.contains(rule.word)) rule.apply(arithmetic);
  }
  return arithmetic;
}

}  // namespace kirc::kir
