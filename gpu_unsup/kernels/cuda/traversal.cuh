// The one traversal of the neighbour index. Contract: kernels/index.py.
#include "leaf_tile.cuh"

// What `counters` holds, summed over the launches of a search.
constexpr int TICKETS = 0;
constexpr int PAUSES = 1;
constexpr int TILES = 2;
constexpr int STEPS = 3;

constexpr int BOOKMARK_WORDS = 5;
// In more columns, the box of a whole group is too loose to rule leaves out.
constexpr int MOST_SKIMMED_COLUMNS = 4;

// The most that leave each thread the registers for a tile. Only code for Hopper fits a fourth.
template <typename T>
#if __CUDA_ARCH__ != 900
constexpr int RESIDENT_BLOCKS = 3;
#else
constexpr int RESIDENT_BLOCKS = sizeof(T) == 4 ? 4 : 3;
#endif

struct Node {
  int index, first_leaf, height;
};

// A search's tasks, and what carries it from one launch to the next.
struct Schedule {
  int levels;       // The root's height. A leaf's is 0.
  int first, span;  // A task visits `span` leaves; the first of a group's tasks begins at `first`.
  int parts;        // Tasks for each group.
  int is_own;       // Whether group i is leaf i, and so begins there.
  float budget;
  int resumes;
  long long* bookmarks;
  unsigned long long* counters;
};

// The parameters that every search begins with, in the order of traversal.py, and their Search.
#define SEARCH_PARAMETERS                                                                       \
  const T* values, const double* scales, const int* rows, const T* leaves, int n,               \
  const T* query_values, const double* query_scales, const int* query_rows,                     \
  const T* query_leaves, int m, int d, int metric, T growth, T slack, const T* boxes,           \
  int width, const T* guides, const T* pads, int levels, int first, int span, int parts,        \
  int is_own, float budget, int resumes, long long* bookmarks, unsigned long long* counters
#define SEARCH                                                                                  \
  Search<T>{{{values, scales, rows, leaves, n},                                                 \
             {query_values, query_scales, query_rows, query_leaves, m},                         \
             d, metric, {growth, slack}, (const Span<T>*)boxes, width, guides, pads},           \
            {levels, first, span, parts, is_own, budget, resumes, bookmarks, counters}}

// Reduction
//   State state                What a lane keeps across launches.
//   SHRINKS                    Whether the reach falls as rows are found. If so, nearer nodes come
//                              first, `hits.sure` is empty, and no node counts as inside.
//   begin(), end()             At a real query's start and finish.
//   prepares_end()             Does long work before `end`, and tells if the budget allowed it all.
//   root()                     A Span about the square root of the lane's limit.
//   wants(node)                Whether it is worth measuring.
//   admits(reduced, node)      Whether a row of the node at that exact distance would count.
//   settles(node, is_inside)   May deal with a node that is in reach, and tell that it is done.
//   take(leaf, hits)           The whole warp calls it. Lanes with no query get no hits.
//
// Threads
//   A warp takes tickets, each for a group of 32 queries and a part of the tree. It opens a node if
//   any lane needs it, and the other lanes sit that node out.
// Invariants
//   - Leaves come in the order `cursor ^ path`, so there is no stack. Entering a node, the warp may
//     set the bit of `path` that picks which child comes first.
//   - Under a fixed limit in few columns, the warp skims subtrees of 32 leaves: it tests them all
//     at once against the group's box, and visits only those that pass, with no nodes between.
//   - A warp that has spent its budget writes bookmarks and stops; the next launch goes on from
//     them. Neither that nor who takes a ticket changes what a query meets, or in what order.
template <typename T>
struct Search : Query<T> {
  Schedule schedule;
  int part;

  // Where the lane's result goes: a query has one for each part.
  __device__ long long slot() const { return (long long)this->row * schedule.parts + part; }
  __device__ bool is_spent() const { return this->steps > schedule.budget; }

  template <typename Reduction>
  __device__ bool must_open(Node node, Reach<T> reach, Reduction& reduction) {
    if (!reduction.wants(node)) return false;
    const Span<T> screened = this->screen_box(node.index);
    if (screened.low > reach.box) return false;
    // Boxes along axes bound distances only from below, and only roughly.
    if (this->guides) return !reduction.settles(node, false);

    const bool may_be_inside = !Reduction::SHRINKS && screened.high <= reach.pair;
    bool is_inside = may_be_inside && screened.high <= reach.sure;
    if (screened.low > reach.sure || may_be_inside != is_inside) {
      const Span<double> reduced = this->exact_box(node.index);
      if (!reduction.admits(reduced.low, node)) return false;
      is_inside = may_be_inside && reduction.admits(reduced.high, node);
    }
    return !reduction.settles(node, is_inside);
  }

  template <typename Reduction>
  __device__ void scan(int leaf, bool is_open, Reach<T> reach, Reduction& reduction) {
    const LeafTile<T> tile(*this, leaf);
    const unsigned real_rows = ALL_LANES >> max(0, LEAF - (this->tree.count - leaf * LEAF));
    Hits hits = {tile.rows_up_to(is_open ? reach.pair : -1) & real_rows, 0};
    this->steps += float(LEAF) * this->d + Query<T>::WAIT_STEPS;
    if (!__ballot_sync(ALL_LANES, hits.maybe)) return;
    if (!Reduction::SHRINKS) hits.sure = tile.rows_up_to(reach.sure) & hits.maybe;
    reduction.take(leaf, hits);
    // Lanes take turns at being the slowest, and the warp waits for each.
    for (int bit = 1; bit < WARP; bit *= 2)
      this->steps = fmax(this->steps, __shfl_xor_sync(ALL_LANES, this->steps, bit));
  }

  // If the reach `races` with other warps, all lanes choose the nearer child, and not only those
  // that need it. Then the race may spare a query some leaves, but never reorders the rest.
  template <typename Reduction>
  __device__ void run(Reduction reduction, bool races = false) {
    struct Bookmark {
      int task, cursor, height, path, rests_until;
      typename Reduction::State state;
    };
    static_assert(sizeof(Bookmark) <= 8 * BOOKMARK_WORDS);
    constexpr int NONE = -1;
    Bookmark* saved = (Bookmark*)(schedule.bookmarks + grid_thread() * BOOKMARK_WORDS);
    Bookmark at = schedule.resumes ? *saved : Bookmark{NONE};
    reduction.state = at.state;
    const int n_leaves = (this->tree.count - 1) / LEAF + 1;
    const int n_tasks = ((this->queries.count - 1) / LEAF + 1) * schedule.parts;
    const bool skims = !Reduction::SHRINKS && this->width <= MOST_SKIMMED_COLUMNS;
    unsigned tiles = 0;

    for (;; at.task = NONE) {
      const bool is_new = at.task == NONE;
      if (is_new) {
        const int ticket = lane_index() ? 0 : atomicAdd(schedule.counters + TICKETS, 1ull);
        at.task = __shfl_sync(ALL_LANES, ticket, 0);
      }
      if (at.task >= n_tasks) break;
      const int group = at.task / schedule.parts;
      part = at.task % schedule.parts;
      const int first = schedule.first + part * schedule.span, stop = first + schedule.span;
      this->turn_to(group);
      if (is_new) {
        const int height = schedule.is_own && first == 0 ? 0 : lowest_bit(first | schedule.span);
        at = {at.task, first, height, schedule.is_own ? group : 0, this->real ? first : stop};
        if (this->real) reduction.begin();
      }

      Reach<T> reach = this->real ? this->reach(reduction.root()) : Reach<T>{};
      unsigned ahead = 0;  // The leaves of a skimmed subtree that are still to be visited.
      while (at.cursor < stop && !__ballot_sync(ALL_LANES, is_spent())) {
        const bool is_skimmed = skims && at.height < LEAF_BITS;
        if (is_skimmed) {
          const int base = at.cursor / WARP * WARP;
          if (!ahead)
            ahead = this->leaves_in_reach((base + lane_index()) ^ at.path, schedule.levels, reach) &
                    ALL_LANES << (at.cursor - base);
          at.cursor = base + (ahead ? lowest_bit(ahead) : WARP);
          at.height = ahead ? 0 : lowest_bit(at.cursor);
          if (!ahead || at.cursor >= stop) continue;
          ahead &= ahead - 1;
        }
        const int first_leaf = (at.cursor ^ at.path) >> at.height << at.height;
        const int index = ((1 << schedule.levels) + first_leaf) >> at.height;
        const Node node = {index, first_leaf, at.height};
        const int after = at.cursor + (1 << at.height);
        const bool is_open = at.cursor >= at.rests_until && first_leaf < n_leaves &&
                             must_open(node, reach, reduction);
        if (!is_open) at.rests_until = max(at.rests_until, after);
        this->steps += Query<T>::WAIT_STEPS + 4 * this->width;

        const unsigned voters = __ballot_sync(ALL_LANES, is_open);
        if (voters && at.height) {
          const int bit = 1 << --at.height;
          if (Reduction::SHRINKS && at.height && first_leaf + bit < n_leaves) {
            const bool vote = (races || is_open) && this->is_nearer_to_sibling(2 * index);
            const int turnout = races ? WARP : __popc(voters);
            const bool right_first = 2 * __popc(__ballot_sync(ALL_LANES, vote)) > turnout;
            at.path = right_first ? at.path | bit : at.path & ~bit;
          }
          continue;
        }
        if (voters) {
          scan(first_leaf, is_open, reach, reduction);
          if (Reduction::SHRINKS && is_open) reach = this->reach(reduction.root());
          ++tiles;
        }
        at.cursor = is_skimmed && !ahead ? (at.cursor | (WARP - 1)) + 1 : after;
        at.height = lowest_bit(at.cursor);
      }
      if (at.cursor < stop) break;
      if (__ballot_sync(ALL_LANES, this->real && !reduction.prepares_end())) break;
      if (this->real) reduction.end();
    }

    at.state = reduction.state;
    *saved = at;
    if (lane_index() == 0) {
      atomicAdd(schedule.counters + PAUSES, (unsigned long long)(at.task < n_tasks));
      atomicAdd(schedule.counters + TILES, (unsigned long long)tiles);
      atomicAdd(schedule.counters + STEPS, (unsigned long long)this->steps);
    }
  }
};

// What the reductions with one fixed limit share.
template <typename T>
struct Within {
  static constexpr bool SHRINKS = false;
  Search<T>& search;
  double limit;
  T root_of_limit;

  __device__ Within(Search<T>& search, double limit)
      : search(search), limit(limit), root_of_limit(sqrt(limit)) {}
  __device__ Span<T> root() const { return {root_of_limit, root_of_limit}; }
  __device__ bool admits(double reduced, Node) const { return reduced <= limit; }
  __device__ bool prepares_end() const { return true; }

  __device__ bool holds(int leaf, int slot, Hits hits) const {
    return hits.sure >> slot & 1 || search.exact(search.tree.rows[leaf * LEAF + slot]) <= limit;
  }
};
