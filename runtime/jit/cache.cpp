#include "runtime/jit/cache.h"

#include <link.h>
#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/Alignment.h>
#include <sys/stat.h>

#include <atomic>
#include <bit>
#include <filesystem>
#include <list>
#include <mutex>
#include <unordered_map>

#include "compiler/support/try.h"
#include "kirc/interop.h"
#include "runtime/jit/archive.h"
#include "runtime/jit/disk_cache.h"

namespace kirc {
namespace jit {
namespace {

// The results used last.
class MemoryCache {
 public:
  using Content = std::shared_ptr<const std::string>;

  Content find(const std::string& name) {
    const std::scoped_lock lock(mutex_);
    const auto found = by_name_.find(name);
    if (found == by_name_.end()) return nullptr;
    by_use_.splice(by_use_.begin(), by_use_, found->second);
    return found->second->second;
  }

  void store(const std::string& name, std::string content) {
    auto shared = std::make_shared<const std::string>(std::move(content));
    const std::scoped_lock lock(mutex_);
    if (const auto found = by_name_.find(name); found != by_name_.end()) drop(found->second);
    bytes_ += shared->size();
    by_use_.emplace_front(name, std::move(shared));
    by_name_[name] = by_use_.begin();
    while (bytes_ > max_bytes || by_use_.size() > max_entries) drop(std::prev(by_use_.end()));
  }

  void clear() {
    const std::scoped_lock lock(mutex_);
    while (!by_use_.empty()) drop(by_use_.begin());
  }

  std::atomic<int64_t> memory_hits = 0;
  std::atomic<int64_t> disk_hits = 0;
  std::atomic<int64_t> misses = 0;

 private:
  using Entries = std::list<std::pair<std::string, Content>>;

  void drop(Entries::iterator entry) {
    bytes_ -= entry->second->size();
    by_name_.erase(entry->first);
    by_use_.erase(entry);
  }

  static constexpr size_t max_bytes = 32 << 20;
  static constexpr size_t max_entries = 512;
  std::mutex mutex_;
  Entries by_use_;
  std::unordered_map<std::string, Entries::iterator> by_name_;
  size_t bytes_ = 0;
};

// Never destroyed, because another thread may still compile as the process exits.
MemoryCache& memory_cache() {
  static auto* const cache = new MemoryCache;
  return *cache;
}

std::string_view build_id_in(const dl_phdr_info& object) {
  for (const Elf64_Phdr& segment : std::span(object.dlpi_phdr, object.dlpi_phnum)) {
    if (segment.p_type != PT_NOTE) continue;
    const auto* at = std::bit_cast<const char*>(object.dlpi_addr + segment.p_vaddr);
    for (const char* end = at + segment.p_memsz; at < end;) {
      const auto* note = reinterpret_cast<const Elf64_Nhdr*>(at);
      const char* content = at + llvm::alignTo(sizeof *note + note->n_namesz, segment.p_align);
      if (note->n_type == NT_GNU_BUILD_ID) return {content, note->n_descsz};
      at = content + llvm::alignTo(note->n_descsz, segment.p_align);
    }
  }
  return {};
}

// The linker's hash of the library, LLVM included. Two builds of one version need not compile alike.
std::string_view build_id() {
  static const std::string_view id = [] {
    std::string_view found;
    const auto visit = [](dl_phdr_info* object, size_t /*size*/, void* result) {
      const auto own_code = reinterpret_cast<uintptr_t>(&build_id);
      for (const Elf64_Phdr& segment : std::span(object->dlpi_phdr, object->dlpi_phnum)) {
        if (segment.p_type == PT_LOAD && own_code - object->dlpi_addr - segment.p_vaddr < segment.p_memsz)
          *static_cast<std::string_view*>(result) = build_id_in(*object);
      }
      return 0;
    };
    ::dl_iterate_phdr(visit, &found);
    return found;
  }();
  return id;
}

}  // namespace

CacheSlot::CacheSlot(std::string_view work) {
  if (const Result<int64_t> most = max_cache_bytes(); (most && *most == 0) || build_id().empty()) return;
  name_ = llvm::toHex(digest(encode(version(), build_id(), digest(work))), /*LowerCase=*/true);
}

bool CacheSlot::find(llvm::function_ref<bool(std::string_view)> accept) const {
  MemoryCache& memory = memory_cache();
  if (!name_.empty()) {
    if (const auto content = memory.find(name_); content != nullptr && accept(*content)) {
      ++memory.memory_hits;
      return true;
    }
    const Result<DiskCache> disk = DiskCache::open();
    if (auto content = disk ? disk->read(name_) : std::nullopt; content && accept(*content)) {
      memory.store(name_, *std::move(content));
      ++memory.disk_hits;
      return true;
    }
  }
  ++memory.misses;
  return false;
}

void CacheSlot::store(const std::string& result) const {
  if (name_.empty()) return;
  memory_cache().store(name_, result);
  if (const Result<DiskCache> disk = DiskCache::open()) disk->write(name_, result);
}

std::string file_identity(const std::string& path) {
  struct stat status{};
  if (::stat(path.c_str(), &status) != 0) return path;
  // The driver is libcuda.so or libcuda.so.1, as the library that loaded it first chose to call it.
  std::error_code is_gone;
  return encode(std::filesystem::canonical(path, is_gone).string(), status.st_size, status.st_mtim.tv_sec,
                status.st_mtim.tv_nsec, status.st_ctim.tv_sec, status.st_ctim.tv_nsec);
}

}  // namespace jit

std::optional<std::string> find_in_cache(std::string_view work) {
  std::optional<std::string> found;
  jit::CacheSlot(jit::encode("host", std::string(work))).find([&](std::string_view result) {
    found = result;
    return true;
  });
  return found;
}

void store_in_cache(std::string_view work, const std::string& result) {
  jit::CacheSlot(jit::encode("host", std::string(work))).store(result);
}

Result<CacheUse> cache_use() { return KIRC_TRY(jit::DiskCache::open()).use(); }

CacheCounts cache_counts() {
  const jit::MemoryCache& memory = jit::memory_cache();
  return {memory.memory_hits, memory.disk_hits, memory.misses};
}

Status clear_cache() {
  jit::memory_cache().clear();
  return KIRC_TRY(jit::DiskCache::open()).clear();
}

}  // namespace kirc
