#include "lease/rules/connected_set.h"

#include <utility>

namespace gpushim {
namespace {

// Higher is better: the score within a set, and then its negated score with all free GPUs.
using Merit = std::pair<int64_t, int64_t>;

bool has_few_sets(int candidates, int count) {
  constexpr int64_t kMostSets = 20'000;
  int64_t sets = 1;
  for (int i = 0; i < std::min(count, candidates - count) && sets <= kMostSets; ++i)
    sets = sets * (candidates - i) / (i + 1);
  return sets <= kMostSets;
}

// Sets are held as indexes into the candidates.
class Search {
 public:
  Search(Arena& arena, const Links& links, Span<int> candidates, Span<int> free, Span<int> chosen)
      : links_(links), candidates_(candidates), alone_(arena), gains_(arena), set_(arena), best_(arena) {
    for (const int candidate : candidates) {
      Gain gain;
      for (const int other : chosen) gain.within += links.between(candidate, other);
      for (const int other : free) gain.ties += links.between(candidate, other);
      alone_.push(gain);
    }
    gains_.append(alone_);
  }

  void try_every_set(int count) {
    const int size = count_of(candidates_);
    set_.resize(count);
    for (int i = 0; i < count_of(set_); ++i) set_[i] = i;
    for (int moved = 0; moved >= 0 && count_of(set_) == count;) {
      judge();
      for (moved = count - 1; moved >= 0 && set_[moved] == size - count + moved;) --moved;
      for (int i = moved; moved >= 0 && i < count; ++i) set_[i] = i == moved ? set_[i] + 1 : set_[i - 1] + 1;
    }
  }

  // Where the next GPU is as good as any, a small set does best with a loosely tied one, and a large set with
  // a well tied one, which has room to grow.
  void grow_from(int seed, int count, bool prefers_tied) {
    const auto merit_of = [&](int i) {
      return Merit{gains_[i].within, prefers_tied ? gains_[i].ties : -gains_[i].ties};
    };
    std::ranges::copy(alone_, gains_.begin());
    set_.clear();
    for (int next = seed; count-- > 0;) {
      set_.push(next);
      gains_[next].is_taken = true;
      const int added = std::exchange(next, -1);
      for (int i = 0; i < count_of(gains_); ++i) {
        gains_[i].within += between(i, added);
        if (!gains_[i].is_taken && (next < 0 || merit_of(i) > merit_of(next))) next = i;
      }
    }
    judge();
  }

  Span<int> best() const { return best_; }

 private:
  // What one candidate would add to a set.
  struct Gain {
    int64_t within = 0;
    int64_t ties = 0;
    bool is_taken = false;
    Merit merit() const { return {within, -ties}; }
  };

  int between(int a, int b) const { return links_.between(candidates_[a], candidates_[b]); }

  void judge() {
    Gain sum;
    for (int i = 0; i < count_of(set_); ++i) {
      sum.within += alone_[set_[i]].within;
      sum.ties += alone_[set_[i]].ties;
      for (int j = 0; j < i; ++j) sum.within += between(set_[i], set_[j]);
    }
    if (!best_.empty() && sum.merit() <= best_merit_) return;
    best_merit_ = sum.merit();
    best_.clear();
    best_.append(set_);
  }

  const Links& links_;
  Span<int> candidates_;
  List<Gain> alone_;
  List<Gain> gains_;
  List<int> set_;
  List<int> best_;
  Merit best_merit_;
};

}  // namespace

void add_connected_set(Arena& arena, const Links& links, Span<int> candidates, Span<int> free, int count,
                       List<int>& chosen) {
  if (links.gpus == 0) return chosen.append(candidates.first(count));
  Search search(arena, links, candidates, free, chosen);
  if (arena.exhausted()) return;
  if (has_few_sets(count_of(candidates), count)) {
    search.try_every_set(count);
  } else {
    for (int seed = 0; seed < count_of(candidates); ++seed) {
      for (const bool prefers_tied : {false, true}) search.grow_from(seed, count, prefers_tied);
    }
  }
  for (const int index : search.best()) chosen.push(candidates[index]);
}

}  // namespace gpushim
