#include "runtime/cuda/failure_watch.h"

#include <bit>

#include "compiler/support/text.h"
#include "compiler/support/try.h"

namespace kirc::cuda {
namespace {

// On a stream of its own: the default one would wait for the host's work, and break its captures.
Code write_now(const Driver& api, Address to, const void* from, size_t bytes) {
  StreamHandle stream = nullptr;
  Code code = api.create_stream(&stream, non_blocking_stream);
  if (code != Success) return code;
  code = api.copy(to, std::bit_cast<Address>(from), bytes, stream);
  if (code == Success) code = api.synchronize(stream);
  api.destroy_stream(stream);
  return code;
}

}  // namespace

Result<std::unique_ptr<FailureWatch>> FailureWatch::attach(Context& context, ModuleHandle module,
                                                           std::span<const Source> sources) {
  if (Address pointer = 0;
      context.api.get_global(&pointer, nullptr, module, failure_record_symbol) != Success)
    return std::unique_ptr<FailureWatch>();
  auto watch = std::make_unique<FailureWatch>(context);
  for (const Source& source : sources) KIRC_CHECK(watch->sources_.add(source));
  KIRC_CHECK(watch->add(module));
  context.add_watch(*watch);
  return watch;
}

Status FailureWatch::add(ModuleHandle module) {
  const Driver& api = context_.api;
  Address pointer = 0;
  if (api.get_global(&pointer, nullptr, module, failure_record_symbol) != Success) return {};
  constexpr std::string_view action = "set the module up";
  Address claim = 0;
  KIRC_CHECK(api.check(api.get_global(&claim, nullptr, module, failure_claim_symbol), action));

  constexpr unsigned mapped_to_device = 2;  // CU_MEMHOSTALLOC_DEVICEMAP
  void* memory = nullptr;
  KIRC_CHECK(api.check(api.allocate_host(&memory, sizeof(FailureRecord), mapped_to_device), action));
  auto* const code = new Watched{new (memory) FailureRecord{}, claim, newest_};
  while (!newest_.compare_exchange_weak(code->older, code)) continue;
  return api.check(write_now(api, pointer, static_cast<const void*>(&memory), sizeof memory), action);
}

FailureWatch::~FailureWatch() {
  const Watched* code = newest_;
  if (code == nullptr) return;
  // Once the driver has shut down, the records' memory is gone.
  const Code outcome = context_.api.synchronize_context();
  if (outcome == Deinitialized || outcome == NoContext || outcome == ContextDestroyed) {
    const std::scoped_lock lock(mutex);
    newest_ = nullptr;
  }
  context_.remove_watch(*this);
  while (code != nullptr) {
    context_.api.free_host(code->record);
    delete std::exchange(code, code->older);
  }
}

Status FailureWatch::take() {
  if (!has_failed()) return {};
  const Driver& api = context_.api;
  api.synchronize_context();  // a record may be half written
  FailureRecord record{};
  for (const Watched* code = newest_; code != nullptr; code = code->older) {
    if (!code->has_failed()) continue;
    record = *code->record;
    std::atomic_ref(code->record->kind).store(0, std::memory_order_relaxed);
    api.fill(code->claim, 0, sizeof(uint32_t));
  }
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
