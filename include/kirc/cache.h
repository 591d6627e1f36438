// The cache of compiled code, in memory and on disk. Nothing that goes wrong with it fails a compile.
//
// KIRC_CACHE_DIR names its folder; otherwise that is kirc/ in the XDG cache folder. KIRC_CACHE_SIZE is the
// most that it takes of the disk, such as 200M; 0 turns the whole cache off.
#pragma once

#include "kirc/compile.h"

namespace kirc {

// compile(), through the cache. Device::load() uses the cache by itself.
KIRC_API Result<Compiled> compile_cached(std::span<const Source> sources, const CompileOptions& options = {},
                                         Stage stage = Stage::Ptx);

struct CacheUse {
  std::string folder;
  int64_t entries = 0;
  int64_t bytes = 0;
  int64_t max_bytes = 0;
};

// An error says why the disk is not used.
KIRC_API Result<CacheUse> cache_use();

// Since this process began.
struct CacheCounts {
  int64_t memory_hits = 0;
  int64_t disk_hits = 0;
  int64_t misses = 0;
};

KIRC_API CacheCounts cache_counts();

// Removes every entry, on disk and in this process, and no other file.
KIRC_API Status clear_cache();

}  // namespace kirc
