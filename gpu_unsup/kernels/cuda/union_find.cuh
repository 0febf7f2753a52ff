// Disjoint sets of positions, which any threads of the grid may join at once.
#include "tree.cuh"

// Invariants
//   - A parent has a lower row than its child. So there is no cycle, and a set's root is its lowest
//     row whatever the order of events.
//   - A root gets a parent only by compare-and-swap, which fails only if another has succeeded.
//   - Shortening a path needs no atomic update: it gives a position that is not a root one of its
//     ancestors, and any of those will do.
struct UnionFind {
  int* parents;
  const int* rows;

  __device__ int find(int position) const {
    for (;;) {
      const int parent = peek(parents + position);
      if (parent == position) return position;
      const int grandparent = peek(parents + parent);
      if (grandparent == parent) return parent;
      poke(parents + position, grandparent);
      position = grandparent;
    }
  }

  // Returns a recent root of the joined set.
  __device__ int unite(int a, int b) const {
    for (;;) {
      a = find(a), b = find(b);
      if (a == b) return a;
      const int lower = rows[a] < rows[b] ? a : b, higher = a ^ b ^ lower;
      if (atomicCAS(parents + higher, higher, lower) == higher) return lower;
    }
  }
};
