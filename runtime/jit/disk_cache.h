// The cache's folder. Processes share it without a lock: an entry appears whole, by a rename, and ends in a
// digest of its name and content.
#pragma once

#include "kirc/cache.h"

namespace kirc::jit {

// KIRC_CACHE_SIZE, in bytes.
Result<int64_t> max_cache_bytes();

class DiskCache {
 public:
  // Fails unless the folder is this user's alone: an entry is code that will run.
  static Result<DiskCache> open();
  DiskCache(DiskCache&& other) noexcept
      : path_(std::move(other.path_)),
        folder_(std::exchange(other.folder_, -1)),
        max_bytes_(other.max_bytes_) {}
  ~DiskCache();

  std::optional<std::string> read(const std::string& name) const;
  // Does nothing when the entry cannot be written.
  void write(const std::string& name, const std::string& content) const;
  CacheUse use() const;
  Status clear() const;

 private:
  struct File {
    std::string name;
    int64_t bytes;
    std::pair<int64_t, int64_t> last_used;
  };

  DiskCache(std::string path, int folder, int64_t max_bytes)
      : path_(std::move(path)), folder_(folder), max_bytes_(max_bytes) {}
  std::vector<File> files() const;
  bool make_room(int64_t bytes) const;

  std::string path_;
  int folder_;
  int64_t max_bytes_;
};

}  // namespace kirc::jit
