// Kernels of the variance models. RANK is ILRMA's. `cuda.py` has the conventions.

// The least basis or activation: an unused one would otherwise decay to zero.
constexpr float TINY = 1e-12f;

// A thread for each element of out. `lines` counts (sources, frames).
KERNEL contrast(In<float> p, In<float> v, Index batch, Index lines, Index bins, Out<float> out) {
  const Index b = thread_index() / bins, f = thread_index() % bins;
  if (b >= batch) return;
  double sum = 0;  // Thousands of terms, one after another.
#pragma unroll 8
  for (Index line = 0; line < lines; ++line) {
    const Index i = (b * lines + line) * bins + f;
    sum += p[i] / v[i] + logf(v[i]);
  }
  out[b * bins + f] = sum;
}

// One factor of eq. 14 in one bin or frame, and the sums of its multiplicative update.
struct Factor {
  float own[RANK], above[RANK], below[RANK];

  INLINE Factor(const float* first, Index stride) {
    EACH(k, RANK) own[k] = first[k * stride], above[k] = below[k] = 0;
  }

  INLINE float variance(const float* other, Index stride) const {
    float sum = 0;
    EACH(k, RANK) sum += own[k] * other[k * stride];
    return sum;
  }

  INLINE void add(float power, const float* other, Index stride) {
    const float inverse = 1 / fmaxf(variance(other, stride), TINY * TINY);
    const float ratio = power * inverse * inverse;
    EACH(k, RANK) above[k] += ratio * other[k * stride], below[k] += inverse * other[k * stride];
  }

  INLINE void update() { EACH(k, RANK) own[k] = fmaxf(own[k] * sqrtf(above[k] / below[k]), TINY); }
};

// A thread for each bin of each source. `sources` counts (batch, sources).
KERNEL update_bases(In<float> p, In<float> activations, Index sources, Index frames, Index bins,
                    Out<float> bases) {
  const Index n = thread_index() / bins, f = thread_index() % bins;
  if (n >= sources) return;
  Factor basis(bases + n * RANK * bins + f, bins);
#pragma unroll 4
  for (Index line = n * frames; line < (n + 1) * frames; ++line) {
    basis.add(p[line * bins + f], activations + line * RANK, 1);
  }
  basis.update();
  EACH(k, RANK) bases[(n * RANK + k) * bins + f] = basis.own[k];
}

// A warp for each frame of each source.
KERNEL update_activations(In<float> p, In<float> bases, Index sources, Index frames, Index bins,
                          Out<float> activations, Out<float> v) {
  const Index line = warp_index();
  if (line >= sources * frames) return;
  const float* basis = bases + line / frames * RANK * bins;
  Factor activity(activations + line * RANK, 1);
  for (Index f = lane_index(); f < bins; f += WARP) {
    activity.add(p[line * bins + f], basis + f, bins);
  }
  EACH(k, RANK) {
    activity.above[k] = warp_sum(activity.above[k]);
    activity.below[k] = warp_sum(activity.below[k]);
  }
  activity.update();
  __syncwarp();
  if (lane_index() == 0) {
    EACH(k, RANK) activations[line * RANK + k] = activity.own[k];
  }
  for (Index f = lane_index(); f < bins; f += WARP) {
    v[line * bins + f] = activity.variance(basis + f, bins);
  }
}

// A warp for each query.
KERNEL blend(In<float> roots, In<Index> rows, In<float> p, Index queries, Index matches,
             Index bins, Out<float> out) {
  const Index q = warp_index();
  if (q >= queries) return;
  float fit = 0;
  for (Index f = lane_index(); f < bins; f += WARP) {
    float mean = 1;
    for (Index k = 0; k < matches; ++k) mean *= roots[rows[q * matches + k] * bins + f];
    fit += p[q * bins + f] / fmaxf(mean, 1e-37f);
    out[q * bins + f] = mean;
  }
  const float gain = warp_sum(fit) / bins;
  for (Index f = lane_index(); f < bins; f += WARP) out[q * bins + f] *= gain;
}
