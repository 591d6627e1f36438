// Facts as text: `small, aligned(x), x.shape[1] == 8, n % 4 == 0`.
#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/MathExtras.h>

#include "compiler/facts/facts.h"
#include "compiler/support/text.h"
#include "compiler/support/try.h"

namespace kirc {
namespace {

using Kind = Quantity::Kind;
using llvm::StringRef;

constexpr auto words = std::to_array<std::string_view>({"small", "aligned", "apart", "contiguous"});

Error refusal(StringRef fact, const std::string& why) {
  return {ErrorKind::Input, cat("cannot assume ", quote(fact), ": ", why)};
}

std::vector<StringRef> split_outside_brackets(StringRef text) {
  std::vector<StringRef> parts;
  int depth = 0;
  size_t start = 0;
  for (size_t at = 0; at <= text.size(); ++at) {
    if (at == text.size() || (text[at] == ',' && depth == 0)) {
      if (const StringRef part = text.slice(start, at).trim(); !part.empty()) parts.push_back(part);
      start = at + 1;
    } else {
      depth += (text[at] == '(' ? 1 : 0) - (text[at] == ')' ? 1 : 0);
    }
  }
  return parts;
}

// What one of `words` says of an array's quantity.
Bound meaning_of(StringRef word, const Quantity& quantity, const ArrayQuantities& array) {
  const bool is_strided = array.layout == Layout::Any && array.slots.rank() > 0;
  switch (quantity.kind) {
    case Kind::Size:
    case Kind::Extent: return word == "small" ? Bound{0, small_count} : Bound{};
    case Kind::Reach:
      return word == "small" ? Bound{.most = small_count * (is_strided ? 1 : array.item_size)} : Bound{};
    case Kind::Stride:
      return word == "contiguous" && is_strided &&
                     array.slots.axis_of(quantity.index) == array.slots.rank() - 1
                 ? Bound::exactly(array.item_size)
                 : Bound{};
    case Kind::Address: return {.multiple_of = word == "aligned" ? widest_access_bytes : 1};
    case Kind::Overlaps: return word == "apart" ? Bound::exactly(0) : Bound{};
    default: return {};
  }
}

// What holds at any launch.
Bound possible_values(const Quantities& quantities, const Quantity& quantity) {
  switch (quantity.kind) {
    case Kind::Block: return {1, quantity.index == 2 ? 64 : 1024};
    case Kind::Grid:
    case Kind::Threads: return {.least = 1};
    case Kind::Integer: {
      const int64_t bits = quantity.scalar == Scalar::Bool ? 1 : 8 * size_of(quantity.scalar);
      if (bits == 64) return {};
      return abi::is_signed(quantity.scalar) ? Bound{llvm::minIntN(bits), llvm::maxIntN(bits)}
                                             : Bound{0, (int64_t{1} << bits) - 1};
    }
    case Kind::ItemSize: return Bound::exactly(quantities.arrays[quantity.array].item_size);
    case Kind::Stride:
    case Kind::Address: return {};
    default: return {.least = 0};
  }
}

bool is_empty(const Bound& bound) { return bound.least > (bound.most & -bound.multiple_of); }

class FactReader {
 public:
  FactReader(const Quantities& quantities, Facts& facts, std::vector<std::string>* unknown)
      : quantities_(quantities), facts_(facts), unknown_(unknown) {}

  Status read(StringRef fact) {
    fact_ = fact;
    const size_t comparison = fact.find_first_of("<>=%");
    if (comparison == StringRef::npos) return read_word();
    std::string name = fact.take_front(comparison).str();
    std::erase(name, ' ');
    const Bound bound = KIRC_TRY(read_bound(fact.drop_front(comparison)));
    // The long lists, which to_text writes, are in the order of the quantities.
    for (size_t tried = 0; tried < quantities_.all.size(); ++tried) {
      if (quantities_.all[last_found_].name == name) return add(last_found_, bound);
      last_found_ = (last_found_ + 1) % quantities_.all.size();
    }
    return lacks(cat("the kernel has no integer ", quote(name),
                     did_you_mean(name, quantities_.all,
                                  [](const Quantity& known) -> std::string_view { return known.name; })));
  }

 private:
  Status lacks(const std::string& why) {
    if (unknown_ == nullptr) return refusal(fact_, why);
    unknown_->push_back(fact_.str());
    return {};
  }

  Status add(size_t quantity, const Bound& more) {
    Bound& bound = facts_[quantity];
    const Quantity& subject = quantities_.all[quantity];
    const Bound possible = possible_values(quantities_, subject);
    if (is_empty(both(possible, more)))
      return refusal(fact_, "every launch has " + to_text(subject, possible));
    if (is_empty(both(possible, both(bound, more))))
      return refusal(fact_, "it contradicts " + to_text(subject, bound));
    bound = both(bound, more);
    return {};
  }

  Result<Bound> read_bound(StringRef text) const {
    int64_t value = 0;
    const auto read_number = [&] { return !(text = text.ltrim()).consumeInteger(10, value); };
    if (text.consume_front("%")) {
      if (read_number() && text.ltrim().starts_with("==") && text.ltrim().drop_front(2).trim() == "0" &&
          value > 0 && llvm::isPowerOf2_64(value))
        return Bound{.multiple_of = value};
      return refusal(fact_, "write a multiple as `n % 4 == 0`, with a power of two");
    }
    const StringRef relation = text.take_while([](char c) { return StringRef("<>=").contains(c); });
    text = text.drop_front(relation.size());
    if (read_number() && text.empty()) {
      if (relation == "==") return Bound::exactly(value);
      if (relation == "<=") return Bound{.most = value};
      if (relation == ">=") return Bound{.least = value};
      if (relation == "<" && value != INT64_MIN) return Bound{.most = value - 1};
      if (relation == ">" && value != INT64_MAX) return Bound{.least = value + 1};
    }
    return refusal(fact_,
                   "write a name, one of == < <= > >=, and a decimal number, as in `x.shape[0] <= 4096`");
  }

  Status read_word() {
    auto [word, list] = fact_.split('(');
    word = word.trim();
    if (!llvm::is_contained(words, std::string_view(word)) || (word != fact_ && !list.consume_back(")"))) {
      return refusal(fact_, cat("a fact is ", join(words, ", "), ", or a comparison",
                                did_you_mean(word, std::span<const std::string_view>(words))));
    }
    const std::vector<StringRef> names = split_outside_brackets(list);
    for (const StringRef name : names) {
      if (std::ranges::count(quantities_.arrays, name, &ArrayQuantities::name) == 0)
        return lacks("the kernel has no array " + quote(name));
    }
    for (const auto& [at, quantity] : llvm::enumerate(quantities_.all)) {
      if (quantity.array >= 0) {
        const ArrayQuantities& array = quantities_.arrays[quantity.array];
        if (names.empty() || llvm::is_contained(names, array.name))
          KIRC_CHECK(add(at, meaning_of(word, quantity, array)));
      } else if (quantity.kind == Kind::Threads && word == "small" && names.empty()) {
        KIRC_CHECK(add(at, {.most = small_count}));
      }
    }
    return {};
  }

  const Quantities& quantities_;
  Facts& facts_;
  std::vector<std::string>* unknown_;
  StringRef fact_;
  size_t last_found_ = 0;
};

}  // namespace

Result<Facts> parse_facts(const Quantities& quantities, std::string_view text,
                          std::vector<std::string>* unknown) {
  Facts facts(quantities.all.size());
  KIRC_CHECK(add_facts(quantities, text, facts, unknown));
  return facts;
}

Status add_facts(const Quantities& quantities, std::string_view text, Facts& facts,
                 std::vector<std::string>* unknown) {
  FactReader reader(quantities, facts, unknown);
  for (const StringRef fact : split_outside_brackets(text)) KIRC_CHECK(reader.read(fact));
  return {};
}

Result<Facts> stated_facts(const KernelInfo& kernel, const Quantities& quantities) {
  Facts facts(quantities.all.size());
  if (const std::optional<Dim3>& block = kernel.block) {
    std::ranges::transform(std::array{block->x, block->y, block->z}, facts.begin(), Bound::exactly);
  }
  KIRC_CHECK(add_facts(quantities, kernel.assumptions, facts));
  int64_t threads = 1;
  for (int axis = 0; axis < 3; ++axis) threads *= std::max<int64_t>(facts[axis].least, 1);
  if (threads <= kernel.max_threads) return facts;
  return Error(ErrorKind::Input, cat(quote(kernel.name), " assumes a block of ", threads,
                                     " threads, and can have ", kernel.max_threads));
}

std::string to_text(const Quantity& quantity, const Bound& bound) {
  std::vector<std::string> parts;
  if (bound.is_exact()) {
    parts.push_back(cat(quantity.name, " == ", bound.least));
  } else {
    if (bound.least != Bound().least) parts.push_back(cat(quantity.name, " >= ", bound.least));
    if (bound.most != Bound().most) parts.push_back(cat(quantity.name, " <= ", bound.most));
  }
  if (bound.multiple_of > 1) parts.push_back(cat(quantity.name, " % ", bound.multiple_of, " == 0"));
  return join(parts, ", ");
}

std::string to_text(const Quantities& quantities, const Facts& facts) {
  std::vector<std::string> parts;
  for (const auto& [quantity, bound] : llvm::zip_equal(quantities.all, facts)) {
    if (bound != Bound()) parts.push_back(to_text(quantity, bound));
  }
  return join(parts, ", ");
}

}  // namespace kirc
