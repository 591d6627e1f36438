#include "runtime/variants/specialiser.h"

#include "compiler/support/text.h"

namespace kirc::jit {
namespace {

// In the first tier, so many variants are for one launch's facts, and the rest for all launches so far.
constexpr size_t most_narrow_variants = 4;
constexpr size_t most_first_variants = 6;
constexpr size_t most_forced_variants = 48;

}  // namespace

Specialiser::Specialiser(Subject subject, const Tiers& tiers, Patience first_launch)
    : subject_(std::move(subject)),
      tiers_(tiers),
      patience_(tiers.is_forced ? Patience::Waits : first_launch) {}

void Specialiser::set_generic(const KernelResources& resources) {
  const std::scoped_lock lock(mutex_);
  subject_.generic_local_bytes = resources.local_bytes;
}

void Specialiser::expect(const Launch& launch, std::span<const uint64_t> slots) {
  const std::scoped_lock lock(mutex_);
  if (tiers_.is_forced || !variants_.empty()) return;
  measure(launch, slots);
  Occasion now(subject_.context->api, launch.stream, values_, Patience::IsExpected);
  choose(now);
}

Result<bool> Specialiser::launch(const Launch& launch, std::span<const uint64_t> slots,
                                 const void* const* parameters) {
  std::unique_lock lock(mutex_);
  measure(launch, slots);
  if (choice_.standing != Standing::Final) {
    Occasion now(subject_.context->api, launch.stream, values_, std::exchange(patience_, Patience::Waits));
    choice_ = choose(now);
    if (tiers_.is_forced && now.failure != nullptr) {
      choice_ = {};
      return Error(*now.failure)
          .note(cat("that was in a variant of ", quote(subject_.kernel.name),
                    "; without KIRC_TIERS=force, the launch would run other code"));
    }
    if (choice_.stopwatch != nullptr) {
      return choice_.stopwatch->time(launch.stream, choice_.scale,
                                     [&] { return choice_.variant->launch(launch, parameters); });
    }
  }
  Variant* const variant = choice_.variant;
  lock.unlock();
  return variant != nullptr && variant->launch(launch, parameters);
}

void Specialiser::measure(const Launch& launch, std::span<const uint64_t> slots) {
  const std::pair shape(launch.grid, launch.block);
  if (shape == shape_ && std::ranges::equal(slots, slots_)) return;
  choice_ = {};
  slots_.assign(slots.begin(), slots.end());
  shape_ = shape;
  subject_.quantities.measure(launch.grid, launch.block, slots, values_);
}

Choice Specialiser::choose(Occasion& now) {
  if (tiers_.count == 1) return first_tier(now);
  if (tiers_.is_forced) {
    Variant* const variant = forced(now);
    return {variant != nullptr ? variant : first_tier(now).variant, Standing::Settled};
  }
  if (second_tier_ == nullptr) second_tier_ = std::make_unique<SecondTier>(subject_, variants_);
  return second_tier_->choose(now, [&] { return first_tier(now); });
}

// A variant's facts take the place of the user's, so they include them.
Facts Specialiser::first_facts() const {
  Facts facts = coarse_facts(subject_.quantities, values_);
  const Result<Facts> assumed = parse_facts(subject_.quantities, subject_.kernel.assumptions);
  return assumed && !first_broken(*assumed, values_) ? both(std::move(facts), *assumed) : facts;
}

Choice Specialiser::first_tier(Occasion& now) {
  Variant* fitting = nullptr;
  for (Variant* variant : first_tier_) {
    if (first_broken(variant->facts, values_)) continue;
    if (variant->is_loaded()) return {variant, Standing::Final};
    if (fitting == nullptr) fitting = variant;
  }
  if (fitting == nullptr) {
    if (first_tier_.size() == most_first_variants) return {nullptr, Standing::Final};
    Facts facts = first_facts();
    if (first_tier_.size() >= most_narrow_variants) {
      for (const Variant* variant : first_tier_) facts = either(facts, variant->facts);
    }
    fitting = first_tier_.emplace_back(&variants_.emplace_back(subject_, 1, std::move(facts), Tuning()));
  }
  if (now.obtain(*fitting)) return {fitting, Standing::Final};
  return {nullptr, fitting->is_refused() ? Standing::Final : Standing::Open};
}

// Kernels start at different tunings, so that a suite that launches each once still tries them all.
Variant* Specialiser::forced(Occasion& now) {
  const Facts facts = with_constants(first_facts(), subject_.quantities, values_);
  const std::vector<Tuning> tunings = tunings_for(facts);
  if (tiers_.only_tuning) turn_ = tiers_.only_tuning;
  size_t& turn = turn_ ? *turn_ : turn_.emplace(static_cast<uint8_t>(subject_.identity()[0]));
  for (size_t tried = 0; tried < tunings.size(); ++tried) {
    const Tuning& tuning = tunings[turn++ % tunings.size()];
    const auto known = std::ranges::find_if(variants_, [&](const Variant& variant) {
      return variant.tier == 2 && variant.tuning.name == tuning.name && variant.facts == facts;
    });
    if (known == variants_.end() && variants_.size() >= most_forced_variants) continue;
    Variant& variant = known != variants_.end() ? *known : variants_.emplace_back(subject_, 2, facts, tuning);
    if (now.obtain(variant) || now.failure != nullptr) return &variant;
  }
  return nullptr;
}

Specialisation Specialiser::report() const {
  const std::scoped_lock lock(mutex_);
  Specialisation report{.is_settled = choice_.standing != Standing::Open};
  for (const Variant& variant : variants_) {
    if (variant.is_loaded()) report.variants.push_back(variant.describe());
    if (const Error* error = variant.failure()) {
      report.failures.push_back(
          {variant.tier, to_text(subject_.quantities, variant.facts), variant.tuning.name, error->text()});
    }
  }
  return report;
}

}  // namespace kirc::jit
