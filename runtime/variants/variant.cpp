#include "runtime/variants/variant.h"

#include "compiler/support/llvm_guard.h"
#include "compiler/support/try.h"
#include "kirc/cache.h"
#include "runtime/cuda/failure_watch.h"
#include "runtime/cuda/load_image.h"
#include "runtime/cuda/ptx_compiler.h"
#include "runtime/jit/archive.h"
#include "runtime/variants/background.h"

namespace kirc::jit {

ModuleInputs::ModuleInputs(std::vector<Source> texts, CompileOptions given)
    : sources(std::move(texts)), options(std::move(given)) {
  options.remarks = false;
  options.tiers = CompileOptions().tiers;  // so that the cache serves every setting
}

GenericKernel::GenericKernel(std::shared_ptr<cuda::Context> owner, std::shared_ptr<const ModuleInputs> origin,
                             const KernelInfo& info, cuda::FailureWatch* failures)
    : context(std::move(owner)), inputs(std::move(origin)), kernel(info), quantities(info), watch(failures) {}

std::string GenericKernel::identity() const {
  return digest(encode(inputs->sources, to_named_options(inputs->options), kernel.name));
}

// The part that a background thread shares, and may outlive the variant with.
class Variant::Build {
 public:
  Build(const GenericKernel& generic, const Facts& facts, const Tuning& tuning)
      : inputs_(generic.inputs),
        options_(inputs_->options),
        context_(*generic.context),
        capability_(context_.capability()) {
    options_.variant_of = generic.kernel.name;
    options_.assume = to_text(generic.quantities, facts);
    options_.tuning = tuning.name;
  }

  // The first caller does the work, and any other waits for it.
  void finish() {
    const std::scoped_lock lock(working_);
    if (is_done) return;
    compiled = guard_llvm([this]() -> Status {
      ptx = KIRC_TRY(compile_cached(inputs_->sources, options_)).output;
      run_in_driver([this] { assemble(); });
      return {};
    });
    is_done = !should_stop();
  }

  // Afterwards the host may destroy its context. It waits only for an assembler that uses the context.
  void abandon() {
    const std::scoped_lock lock(using_context_);
    is_abandoned_ = true;
  }

  std::atomic<bool> is_done = false;
  Status compiled;
  std::string ptx;
  std::string cubin;  // where there is none, loading the PTX either works or says why

 private:
  void assemble() {
    std::unique_lock lock(using_context_, std::defer_lock);
    std::optional<cuda::Context::Current> current;
    std::optional<cuda::BesideCaptures> beside;
    if (!cuda::has_ptx_compiler()) {
      lock.lock();
      if (is_abandoned_) return;
      current.emplace(context_);
      beside.emplace(context_.api);
    }
    const auto is_unwanted = [this] { return is_abandoned_ || should_stop(); };
    if (Result<std::string> image =
            cuda::assemble_image(capability_, {"the variant", ptx}, options_,
                                 is_in_background() ? llvm::function_ref<bool()>(is_unwanted) : nullptr))
      cubin = *std::move(image);
  }

  std::shared_ptr<const ModuleInputs> inputs_;
  CompileOptions options_;
  const cuda::Context& context_;  // until it is abandoned
  int capability_;
  std::mutex working_;
  std::mutex using_context_;
  std::atomic<bool> is_abandoned_ = false;
};

Variant::Variant(const GenericKernel& generic, int own_tier, Facts own_facts, Tuning own_tuning)
    : tier(own_tier),
      facts(std::move(own_facts)),
      tuning(std::move(own_tuning)),
      generic_(generic),
      build_(std::make_shared<Build>(generic, facts, tuning)) {}

Variant::~Variant() {
  build_->abandon();
  if (module_ == nullptr) return;
  const cuda::Context::Current current(*generic_.context);
  generic_.context->api.unload_module(module_);
}

void Variant::build_in_background() {
  if (std::exchange(is_queued_, true)) return;
  run_in_background([wanted = std::weak_ptr(build_)] {
    if (const std::shared_ptr<Build> build = wanted.lock()) build->finish();
  });
}

bool Variant::is_built() const { return build_->is_done; }

const std::string& Variant::ptx() const { return build_->ptx; }

bool Variant::load() {
  if (std::exchange(is_tried_, true)) return is_loaded();
  build_->finish();
  if (build_->compiled) loaded_ = guard_llvm([this] { return load_code(); });
  return is_loaded();
}

const Error* Variant::failure() const {
  const Status& outcome = is_built() && !build_->compiled ? build_->compiled : loaded_;
  return outcome || outcome.error().does_not_suit ? nullptr : &outcome.error();
}

Status Variant::load_code() {
  const cuda::Context& context = *generic_.context;
  const auto load = [&](std::string code) {
    return cuda::load_image(context, {"the variant", std::move(code)}, generic_.inputs->options);
  };
  const Result<cuda::ModuleHandle> assembled = load(std::move(build_->cubin));
  module_ = assembled ? *assembled : KIRC_TRY(load(ptx()));
  cuda::FunctionHandle handle = nullptr;
  KIRC_CHECK(context.api.check(context.api.get_function(&handle, module_, generic_.kernel.name.c_str()),
                               "load the variant"));
  // The driver would reserve that much for every thread that the GPU can hold, and never give it back.
  const int64_t local_bytes = cuda::Function(context, handle, generic_.kernel).resources().local_bytes;
  if (!generic_.local_bytes) generic_.local_bytes = local_bytes;
  if (local_bytes > std::max(*generic_.local_bytes, cuda::reserved_stack_bytes(context.api)))
    return unsuited({ErrorKind::Option, "the variant needs more local memory than the generic code"});
  if (generic_.watch != nullptr) KIRC_CHECK(generic_.watch->add(module_));
  function_.emplace(context, handle, generic_.kernel);
  return {};
}

bool Variant::launch(Launch launch, const void* const* parameters) {
  const Dim3& merged = tuning.merged_threads;  // which divides the block that the facts fix
  if (merged != Dim3())
    launch.block = {launch.block.x / merged.x, launch.block.y / merged.y, launch.block.z / merged.z};
  if (!function_ || !function_->make_room(launch) || function_->start(launch, parameters) != cuda::Success)
    return false;
  launches_.fetch_add(1, std::memory_order_relaxed);
  return true;
}

KernelVariant Variant::describe() const {
  return {.tier = tier,
          .facts = to_text(generic_.quantities, facts),
          .tuning = tuning.name,
          .launches = launches_,
          .seconds = seconds,
          .is_chosen = has_won || (tier == 1 && !has_lost),
          .ptx = ptx()};
}

}  // namespace kirc::jit
