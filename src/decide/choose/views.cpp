#include "decide/choose/views.h"

namespace gpushim {
namespace {

constexpr int kVacant = -1;

Span<int> fill_vacancies(const List<int>& order, Span<int> candidates) {
  for (const int position : candidates) {
    if (!contains(order, position) && contains(order, kVacant)) order[index_of(order, kVacant)] = position;
  }
  return order;
}

}  // namespace

Span<int> own_first(Arena& arena, Span<int> assigned, int pool_size) {
  List<int> order(arena, assigned);
  order.resize(pool_size, kVacant);
  return fill_vacancies(order, consecutive_positions(arena, 0, pool_size));
}

RankOrder::RankOrder(Arena& arena, const Placement& placement)
    : arena_(arena), placement_(placement), order_(arena) {
  order_.resize(placement.pool_size, kVacant);
}

bool RankOrder::put(int rank, Span<int> positions) {
  int slot = slot_of(rank);
  for (const int position : positions) {
    if (order_[slot] != position && (order_[slot] != kVacant || contains(order_, position))) return false;
    order_[slot++] = position;
  }
  return true;
}

Span<int> RankOrder::finish() {
  return fill_vacancies(order_, consecutive_positions(arena_, 0, placement_.pool_size));
}

Span<int> numbers_in_place(Arena& arena, const Pool& pool, Span<int> leased) {
  List<int> order(arena);
  order.resize(leased.size(), kVacant);
  for (const int position : leased) {
    const int number = pool[position].listed_number();
    if (number >= 0 && number < count_of(order) && order[number] == kVacant) order[number] = position;
  }
  return fill_vacancies(order, leased);
}

}  // namespace gpushim
