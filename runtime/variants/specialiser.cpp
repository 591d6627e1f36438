#include "runtime/variants/specialiser.h"

#include "compiler/support/text.h"

namespace kirc::jit {
namespace {

// In the first tier, so many variants are for one launch's facts, and the rest for all launches so far.
constexpr size_t most_narrow_variants = 4;
constexpr size_t most_first_variants = 6;
constexpr size_t most_forced_variants = 48;

}  // namespace

Specialiser::Specialiser(GenericKernel generic, const Tiers& tiers, BuildPolicy first_launch)
    : generic_(std::move(generic)),
      tiers_(tiers),
      policy_(tiers.is_forced ? BuildPolicy::Wait : first_launch) {}

void Specialiser::set_generic(const KernelResources& resources) {
  const std::scoped_lock lock(mutex_);
  generic_.local_bytes = resources.local_bytes;
}

void Specialiser::expect(const Launch& launch, std::span<const uint64_t> slots) {
  const std::scoped_lock lock(mutex_);
  if (tiers_.is_forced || !variants_.empty()) return;
  measure(launch, slots);
  PendingLaunch pending(generic_.context->api, launch.stream, values_, BuildPolicy::AheadOfLaunch);
  choose(pending);
}

Result<bool> Specialiser::launch(const Launch& launch, std::span<const uint64_t> slots,
                                 const void* const* parameters) {
  std::unique_lock lock(mutex_);
  measure(launch, slots);
  if (choice_.stability != Stability::Final) {
    PendingLaunch pending(generic_.context->api, launch.stream, values_,
                          std::exchange(policy_, BuildPolicy::Wait));
    choice_ = choose(pending);
    if (tiers_.is_forced && pending.failure != nullptr) {
      choice_ = {};
      return Error(*pending.failure)
          .note(cat("that was in a variant of ", quote(generic_.kernel.name),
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
  generic_.quantities.measure(launch.grid, launch.block, slots, values_);
}

Choice Specialiser::choose(PendingLaunch& pending) {
  if (tiers_.count == 1) return first_tier(pending);
  if (tiers_.is_forced) {
    Variant* const variant = forced(pending);
    return {variant != nullptr ? variant : first_tier(pending).variant, Stability::Settled};
  }
  if (second_tier_ == nullptr) second_tier_ = std::make_unique<SecondTier>(generic_, variants_);
  return second_tier_->choose(pending, [&] { return first_tier(pending); });
}

// A variant's facts take the place of the user's, so they include them.
Facts Specialiser::first_facts() const {
  Facts facts = coarse_facts(generic_.quantities, values_);
  const Result<Facts> assumed = parse_facts(generic_.quantities, generic_.kernel.assumptions);
  return assumed && !first_broken(*assumed, values_) ? both(std::move(facts), *assumed) : facts;
}

Choice Specialiser::first_tier(PendingLaunch& pending) {
  Variant* fitting = nullptr;
  for (Variant* variant : first_tier_) {
    if (first_broken(variant->facts, values_)) continue;
    if (variant->is_loaded()) return {variant, Stability::Final};
    if (fitting == nullptr) fitting = variant;
  }
  if (fitting == nullptr) {
    if (first_tier_.size() == most_first_variants) return {nullptr, Stability::Final};
    Facts facts = first_facts();
    if (first_tier_.size() >= most_narrow_variants) {
      for (const Variant* variant : first_tier_) facts = either(facts, variant->facts);
    }
    fitting = first_tier_.emplace_back(&variants_.emplace_back(generic_, 1, std::move(facts), Tuning()));
  }
  if (pending.obtain(*fitting)) return {fitting, Stability::Final};
  return {nullptr, fitting->is_refused() ? Stability::Final : Stability::Provisional};
}

// Kernels start at different tunings, so that a suite that launches each once still tries them all.
Variant* Specialiser::forced(PendingLaunch& pending) {
  const Facts facts = with_constants(first_facts(), generic_.quantities, values_);
  const std::vector<Tuning> tunings = tunings_for(facts);
  if (tiers_.only_tuning) turn_ = tiers_.only_tuning;
  size_t& turn = turn_ ? *turn_ : turn_.emplace(static_cast<uint8_t>(generic_.identity()[0]));
  for (size_t tried = 0; tried < tunings.size(); ++tried) {
    const Tuning& tuning = tunings[turn++ % tunings.size()];
    const auto known = std::ranges::find_if(variants_, [&](const Variant& variant) {
      return variant.tier == 2 && variant.tuning == tuning && variant.facts == facts;
    });
    if (known == variants_.end() && variants_.size() >= most_forced_variants) continue;
    Variant& variant = known != variants_.end() ? *known : variants_.emplace_back(generic_, 2, facts, tuning);
    if (pending.obtain(variant) || pending.failure != nullptr) return &variant;
  }
  return nullptr;
}

Specialisation Specialiser::report() const {
  const std::scoped_lock lock(mutex_);
  Specialisation report{.is_settled = choice_.stability != Stability::Provisional};
  for (const Variant& variant : variants_) {
    if (variant.is_loaded()) report.variants.push_back(variant.describe());
    if (const Error* error = variant.failure()) {
      report.failures.push_back({variant.tier, to_text(generic_.quantities, variant.facts),
                                 name_of(variant.tuning), error->text()});
    }
  }
  return report;
}

}  // namespace kirc::jit
