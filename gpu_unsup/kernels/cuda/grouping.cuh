// Rows grouped by label, as grouping.cu leaves them for the kernels that sum them.
#include "common.cuh"

constexpr int LEFT_OUT = -1;

// How much of `members`, and how many segments, the clusters have claimed.
enum { MEMBERS, SEGMENTS, CURSORS };

struct Cluster {
  long long size, first_member, first_segment;
};

__device__ inline long long segments_for(long long size, long long segment_rows) {
  return (size + segment_rows - 1) / segment_rows;
}

// Up to `segment_rows` members of one cluster, in ascending order.
struct Segment {
  const long long* rows;
  long long size;
  long long anchor;  // The cluster's first member.

  __device__ Segment(long long index, long long segment_rows, const int* segment_labels,
                     const long long* clusters, const long long* members) {
    const Cluster cluster = ((const Cluster*)clusters)[segment_labels[index]];
    const long long skipped = (index - cluster.first_segment) * segment_rows;
    rows = members + cluster.first_member + skipped;
    size = min(segment_rows, cluster.size - skipped);
    anchor = members[cluster.first_member];
  }
};
