// Pooling of adjacent violators, which gives the isotonic regression in any order.
//
// A block's mean and mass lie at its first place, and its other places have no mass. Its first and
// last place name each other in `other_ends`.

// Joins the places from `start` to `joint` with those from there to `stop`. Both parts already
// rise, so it need only pool outwards from where they meet.
template <typename Place>
__device__ void join_rising_parts(double* means, double* masses, Place* other_ends, Place start,
                                  Place joint, Place stop) {
  Place first = joint, last = other_ends[joint];
  double mean = means[joint], mass = masses[joint];
  masses[joint] = 0;
  for (;;) {
    Place pooled;
    if (first > start && means[other_ends[first - 1]] >= mean) {
      pooled = first = other_ends[first - 1];
    } else if (last + 1 < stop && mean >= means[last + 1]) {
      pooled = last + 1;
      last = other_ends[pooled];
    } else {
      break;
    }
    mass += masses[pooled];
    mean += (means[pooled] - mean) * (masses[pooled] / mass);
    masses[pooled] = 0;
  }
  means[first] = mean;
  masses[first] = mass;
  other_ends[first] = last;
  other_ends[last] = first;
}
