// One thread's k nearest rows so far, in order of exact distance and then of number.
#include "query.cuh"

__device__ inline bool is_nearer(double reduced, int row, double other_reduced, int other_row) {
  return reduced < other_reduced || (reduced == other_reduced && row < other_row);
}

// A heap with the worst row on top, kept in the thread's line of the result.
//
// Memory
//   Global     For each entry, its row with the root of its screened distance in `tags`, and its
//              exact distance, or UNKNOWN, in `exacts`.
// Invariants
//   - Screened values order two entries only where the margin proves it. Otherwise `measure(row)`
//     gives their exact distances, which are kept. So the order is always the exact one, and
//     float32 rows meet float64 only in close calls and in the k that are reported.
//   - Float64 rows are measured exactly at once: a float could not hold their roots.
//   - The list begins full of entries that are infinitely far.
template <typename T, typename Measure>
struct NeighborList {
  static constexpr bool SCREENS = sizeof(T) == sizeof(float);
  static constexpr double UNKNOWN = -1;
  static constexpr int UNLISTED = -1;

  struct Entry {
    int row;
    float root;
    double exact;
    int place;
  };

  double* exacts;
  long long* tags;
  int k;
  Margin<T> margin;
  Measure measure;

  __device__ Entry at(int place) const {
    const long long tag = tags[place];
    return {int(tag), __int_as_float(tag >> 32), exacts[place], place};
  }

  __device__ void put(int place, Entry entry) const {
    tags[place] = (long long)__float_as_int(entry.root) << 32 | entry.row;
    exacts[place] = entry.exact;
  }

  __device__ void settle(Entry& entry) const {
    if (entry.exact != UNKNOWN) return;
    entry.exact = measure(entry.row);
    if (entry.place != UNLISTED) exacts[entry.place] = entry.exact;
  }

  __device__ bool precedes(Entry& a, Entry& b) const {
    if (SCREENS) {
      if (margin.above(margin.above(a.root)) < b.root) return true;
      if (margin.above(margin.above(b.root)) < a.root) return false;
      settle(a), settle(b);
    }
    return is_nearer(a.exact, a.row, b.exact, b.row);
  }

  // Drops the top of the first `size` entries, and fits `entry` in.
  __device__ void replace_top(Entry entry, int size) const {
    int hole = 0;
    for (int child = 1; child < size; child = 2 * hole + 1) {
      Entry later = at(child), other = at(min(child + 1, size - 1));
      if (child + 1 < size && precedes(later, other)) later = other;
      if (!precedes(entry, later)) break;
      put(hole, later);
      hole = later.place;
    }
    put(hole, entry);
  }

  __device__ void clear() const {
    for (int place = 0; place < k; ++place) put(place, {HIGHEST_INT, infinity(), infinity()});
  }

  // A Span about the square root of the worst exact distance.
  __device__ Span<T> worst_root() const {
    const T root = SCREENS ? T(at(0).root) : T(sqrt(exacts[0]));
    return {margin.below(root), margin.above(root)};
  }

  __device__ Entry settled(int place) const {
    Entry entry = at(place);
    settle(entry);
    return entry;
  }

  // `screen()` gives the row's screened distance. Returns whether the row was taken.
  template <typename Screen>
  __device__ bool offer(int row, Screen screen) const {
    Entry entry = SCREENS ? Entry{row, float(sqrt(screen())), UNKNOWN, UNLISTED}
                          : Entry{row, 0, measure(row), UNLISTED};
    Entry worst = at(0);
    if (!precedes(entry, worst)) return false;
    replace_top(entry, k);
    return true;
  }

  // Sorts the list, leaving plain rows in `tags` and the metric's own distances in `exacts`. Every
  // place must have been `settled`.
  __device__ void sort(int metric) const {
    const NeighborList<double, Measure> unscreened = {exacts, tags, k, {}, measure};
    for (int last = k - 1; last >= 0; --last) {
      const Entry worst = at(0);
      unscreened.replace_top(unscreened.at(last), last);
      tags[last] = worst.row;
      // On the sphere, reporting would cap the infinity of an empty place.
      const bool is_empty = worst.row == HIGHEST_INT;
      exacts[last] = is_empty ? worst.exact : reported_distance(worst.exact, metric);
    }
  }
};
