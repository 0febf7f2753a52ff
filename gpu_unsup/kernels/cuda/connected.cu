// Contracts: components_of() and joined_by_first_links(). `own` holds each vertex's own number.
#include "union_find.cuh"

// One thread per link. Most see that an earlier one has been found, and write nothing.
__global__ void find_first_links(const int* sources, long long m, long long* firsts) {
  const long long link = grid_thread();
  if (link < m && link < peek(firsts + sources[link])) atomicMin(firsts + sources[link], link);
}

// One thread per link. Without `firsts`, links come both ways, and one of the two is enough.
__global__ void unite_links(const int* sources, const int* targets, long long m,
                            const long long* firsts, int* parents, const int* own) {
  const long long link = grid_thread();
  if (link >= m) return;
  const int source = sources[link], target = targets[link];
  if (firsts ? firsts[source] == link : source > target)
    UnionFind{parents, own}.unite(source, target);
}

// One thread per vertex.
__global__ void find_link_roots(int* parents, const int* own, int n, int* roots) {
  if (grid_thread() < n) roots[grid_thread()] = UnionFind{parents, own}.find(grid_thread());
}
