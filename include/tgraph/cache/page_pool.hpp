#pragma once

#include <vector>

namespace tgraph::detail {

/// Counts the users of each page. A user that is only kept for reuse does not pin its pages, as it can be evicted.
class page_pool {
 public:
  explicit page_pool(int pages) : counts_(pages), free_(pages) {
    for (int i = 0; i < pages; ++i) free_[i] = pages - 1 - i;
  }

  int size() const { return static_cast<int>(counts_.size()); }
  int free_pages() const { return static_cast<int>(free_.size()); }
  int unpinned_pages() const { return size() - pinned_; }
  int users(int page) const { return counts_[page].users; }
  int pins(int page) const { return counts_[page].pins; }

  /// A free page, with one user that pins it.
  int take() {
    const int page = free_.back();
    free_.pop_back();
    share(page);
    return page;
  }

  void share(int page) {
    ++counts_[page].users;
    pin(page);
  }

  /// For a user that pins it. This does not allocate.
  void release(int page) {
    unpin(page);
    if (--counts_[page].users == 0) free_.push_back(page);
  }

  void pin(int page) { pinned_ += counts_[page].pins++ == 0 ? 1 : 0; }
  void unpin(int page) { pinned_ -= --counts_[page].pins == 0 ? 1 : 0; }

 private:
  struct count {
    int users = 0;
    int pins = 0;
  };

  std::vector<count> counts_;
  std::vector<int> free_;
  int pinned_ = 0;
};

}  // namespace tgraph::detail
