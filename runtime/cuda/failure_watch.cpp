#include "runtime/cuda/failure_watch.h"

#include "compiler/support/text.h"
#include "compiler/support/try.h"

namespace kirc::cuda {

Result<std::unique_ptr<FailureWatch>> FailureWatch::attach(Context& context, ModuleHandle module,
                                                           std::span<const Source> sources) {
  const Driver& api = context.api;
  Address pointer = 0;
  if (api.get_global(&pointer, nullptr, module, failure_record_symbol) != Success)
    return std::unique_ptr<FailureWatch>();
  auto watch = std::make_unique<FailureWatch>(context);
  for (const Source& source : sources) KIRC_CHECK(watch->sources_.add(source));
  constexpr std::string_view action = "set the module up";
  KIRC_CHECK(api.check(api.get_global(&watch->claim_, nullptr, module, failure_claim_symbol), action));

  constexpr unsigned mapped_to_device = 2;  // CU_MEMHOSTALLOC_DEVICEMAP
  void* memory = nullptr;
  KIRC_CHECK(api.check(api.allocate_host(&memory, sizeof(FailureRecord), mapped_to_device), action));
  watch->record_ = new (memory) FailureRecord{};
  context.add_watch(*watch);
  KIRC_CHECK(
      api.check(api.copy_to_device(pointer, static_cast<const void*>(&memory), sizeof memory), action));
  KIRC_CHECK(api.check(api.synchronize(nullptr), action));  // the first launch may be on any stream
  return watch;
}

FailureWatch::~FailureWatch() {
  if (record_ == nullptr) return;
  // Once the driver has shut down, the record's memory is gone.
  const Code code = context_.api.synchronize_context();
  FailureRecord nothing{};
  FailureRecord* const memory = record_;
  if (code == Deinitialized || code == NoContext || code == ContextDestroyed) {
    const std::scoped_lock lock(mutex);
    record_ = &nothing;
  }
  context_.remove_watch(*this);
  context_.api.free_host(memory);
}

Status FailureWatch::take() {
  if (!has_failed()) return {};
  const Driver& api = context_.api;
  api.synchronize_context();  // the record may be half written
  const FailureRecord record = *record_;
  std::atomic_ref(record_->kind).store(0, std::memory_order_relaxed);
  api.fill(claim_, 0, sizeof(uint32_t));
  api.synchronize(nullptr);

  const std::string_view file = record.text.data();
  const auto to_dim3 = [](const std::array<uint32_t, 3>& index) {
    return Dim3{index[0], index[1], index[2]};
  };
  const std::string what = describe_failure(static_cast<FailureKind>(record.kind),
                                            &record.text[file.size() + 1], record.value, record.limit);
  const Position position{file, static_cast<int>(record.line), static_cast<int>(record.column)};
  const std::string thread = describe_thread(to_dim3(record.thread), to_dim3(record.block));
  return Error(ErrorKind::Device,
               {sources_.diagnostic(Severity::Error, position, cat(what, ", in ", thread))});
}

}  // namespace kirc::cuda
