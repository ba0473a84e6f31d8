// Kernels of exact search on the GPU. `cuda.py` explains the method.

// A tile is 16 rows by 16 bins of bfloat16, held by a warp as mma.m16n8k16 wants it. Lane
// 4 g + t has bins 2 t and 2 t + 1 of rows g (x) and g + 8 (y), and the same 8 bins on (z, w).
struct alignas(16) Fragment {
  unsigned x, y, z, w;
};

constexpr int TILE = 16;
constexpr int AHEAD = 4;  // Tiles by which requests to the table's memory lead their use.

INLINE float infinity() { return __uint_as_float(0x7f800000u); }

// A warp writes one row into tiles, which are (strips, steps). Rounds down, and pads with zeros.
template <class Values>
INLINE void pack_row(Values value, Index row, int bins, Index steps, Fragment* tiles) {
  Fragment* lanes = tiles + row / TILE * steps * WARP + row % 8 * 4;
  const auto rounded = [&](int f) { return f < bins ? __float_as_uint(value(f)) >> 16 : 0u; };
#pragma unroll 4
  for (int pair = lane_index(); pair < steps * 8; pair += WARP) {
    unsigned* words = &lanes[pair / 8 * WARP + pair % 4].x;
    words[pair % 8 / 4 * 2 + row % TILE / 8] = rounded(2 * pair) | rounded(2 * pair + 1) << 16;
  }
}

// A warp for each of the `height` rows of the tiles.
KERNEL pack(In<float> weights, Index count, Index bins, Index height, Index steps,
            Out<Fragment> tiles) {
  const Index row = warp_index();
  if (row >= height) return;
  const auto value = [&](int f) { return weights[row * bins + f]; };
  pack_row(value, row, row < count ? bins : 0, steps, tiles);
}

// The same for queries, made ready as `divergence.Queries` does. `scales` is each one's peak and
// sum of logarithms. One that is no power spectrum is searched as a flat one, and gets NaN there.
KERNEL prepare(In<float> power, Index count, Index bins, Index height, Index steps, float floor,
               float silence, Out<float> rows, Out<float> scales, Out<Fragment> tiles) {
  const Index query = warp_index(), first = query * bins;
  if (query >= height) return;
  const int length = query < count ? bins : 0;
  float peak = silence, logs = 0;
#pragma unroll 16
  for (int f = lane_index(); f < length; f += WARP) {
    const float value = power[first + f];
    peak = fmaxf(peak, value >= 0 ? value : infinity());
  }
  peak = warp_max(peak);
  const bool valid = peak < infinity();
  const float least = fmaxf(silence / peak, floor), invalid = __uint_as_float(0x7fc00000u);
  const auto value = [&](int f) {
    const float scaled = valid ? fmaxf(power[first + f] / peak, least) : 1;
    rows[first + f] = scaled;
    logs += logf(scaled);
    return scaled;
  };
  pack_row(value, query, length, steps, tiles);
  logs = warp_sum(logs);
  if (lane_index() == 0 && length) {
    scales[2 * query] = valid ? peak : invalid;
    scales[2 * query + 1] = valid ? logs : invalid;
  }
}

// Both versions of `multiply` add the products of two tiles' rows to `sums`. Lane 4 g + t keeps,
// in sums[4 h + 2 i + j], that of row g + 8 i of the first and row 8 h + 2 t + j of the second.
#if __CUDA_ARCH__ >= 800

INLINE void mma(float* sums, Fragment a, unsigned b0, unsigned b1) {
  asm volatile(
      "mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 "
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b0), "r"(b1));
}

typedef Fragment Operand;
INLINE Operand operand(const Fragment* tile) { return tile[lane_index()]; }

INLINE void multiply(Operand a, Operand b, float* sums) {
  mma(sums, a, b.x, b.z);
  mma(sums + 4, a, b.y, b.w);
}

#else  // No bfloat16 tensor cores.

INLINE float dot(unsigned a, unsigned b) {
  return __uint_as_float(a << 16) * __uint_as_float(b << 16) +
         __uint_as_float(a & 0xffff0000u) * __uint_as_float(b & 0xffff0000u);
}

typedef const Fragment* Operand;
INLINE Operand operand(const Fragment* tile) { return tile; }

INLINE void multiply(Operand first, Operand second, float* sums) {
  EACH(t, 4) EACH(j, 2) {
    const Fragment a = first[lane_index() / 4 * 4 + t];
    const Fragment b = second[(lane_index() % 4 * 2 + j) * 4 + t];
    sums[j] += dot(a.x, b.x) + dot(a.z, b.z);
    sums[2 + j] += dot(a.y, b.x) + dot(a.w, b.z);
    sums[4 + j] += dot(a.x, b.y) + dot(a.z, b.w);
    sums[6 + j] += dot(a.y, b.y) + dot(a.w, b.w);
  }
}

#endif

// A warp for each patch of `bounds`, which is (height, width). Neighbouring warps take the same
// entries, so the table leaves the GPU's memory once.
KERNEL bound(In<Fragment> queries, In<Fragment> table, Index height, Index width, Index steps,
             Out<float> bounds) {
  constexpr int DOWN = PATCH_QUERIES / TILE, ACROSS = PATCH_ENTRIES / TILE;
  const Index patches = height / PATCH_QUERIES, stride = steps * WARP;
  const Index query = warp_index() % patches * PATCH_QUERIES;
  const Index entry = warp_index() / patches * PATCH_ENTRIES;
  if (entry >= width) return;
  const Fragment *a = queries + query / TILE * stride, *b = table + entry / TILE * stride;
  float sums[DOWN][ACROSS][8] = {};
#pragma unroll 1
  for (int left = steps; left > 0; --left, a += WARP, b += WARP) {
    if (left > AHEAD) {  // Eight lanes ask for each strip's tile, 64 bytes apart.
      const Fragment* later = b + lane_index() / 8 % ACROSS * stride + AHEAD * WARP;
      asm volatile("prefetch.global.L2 [%0];" : : "l"(later + lane_index() % 8 * 4));
    }
    Operand down[DOWN], across[ACROSS];  // All loads start before the first product waits.
    EACH(i, DOWN) down[i] = operand(a + i * stride);
    EACH(j, ACROSS) across[j] = operand(b + j * stride);
    EACH(i, DOWN) EACH(j, ACROSS) multiply(down[i], across[j], sums[i][j]);
  }
  float* corner = bounds + (query + lane_index() / 4) * width + entry + lane_index() % 4 * 2;
  EACH(i, DOWN) EACH(j, ACROSS) EACH(part, 4) {
    float* pair = corner + (i * TILE + part % 2 * 8) * width + j * TILE + part / 2 * 8;
    *(Complex*)pair = {sums[i][j][2 * part], sums[i][j][2 * part + 1]};  // As one store.
  }
}

// A bitonic sort by the whole block. Every exchange puts the smaller key first, so keys past
// `count` can be taken as infinite and left out.
INLINE void sort(Key* keys, Index count) {
  for (Index size = 2; size < 2 * count; size *= 2) {
    for (Index gap = size / 2; gap; gap /= 2) {
      for (Index i = threadIdx.x; i < count; i += blockDim.x) {
        const Index j = i ^ (2 * gap == size ? size - 1 : gap);
        if (i < j && j < count && keys[j] < keys[i]) {
          const Key smaller = keys[j];
          keys[j] = keys[i];
          keys[i] = smaller;
        }
      }
      __syncthreads();
    }
  }
}

// A block for each query. `room` has space for every entry to be a candidate.
KERNEL choose(In<float> queries, In<float> scales, In<float> bounds, In<float> weights,
              In<float> levels, In<Index> ids, Index entries, Index width, Index bins, Index k,
              float margin, Out<Key> room, Out<Index> found_ids, Out<double> divergences,
              Out<double> gains) {
  __shared__ float minima[MOST_THREADS], limit;
  __shared__ unsigned count;
  const Index query = blockIdx.x;
  const int self = threadIdx.x, threads = blockDim.x;
  const float *own = bounds + query * width, *spectrum = queries + query * bins;
  Key* keys = room + query * entries;

  float least = infinity();
#pragma unroll 16
  for (Index e = self; e < entries; e += threads) least = fminf(least, own[e]);
  minima[self] = least;
  if (self == 0) limit = infinity(), count = 0;
  __syncthreads();

  // At least k entries have bounds no larger than the k-th of the threads' minima.
  int rank = 0;
  for (int other = 0; other < threads; ++other) {
    rank += minima[other] < least || (minima[other] == least && other < self);
  }
  if (rank == k - 1) limit = least * margin;
  __syncthreads();

  const float most = limit;
  if (least <= most) {
    for (Index first = self; first < entries; first += 8 * threads) {
      float some[8];  // Loaded together, since each would otherwise wait for the one before.
      EACH(i, 8) some[i] = first + i * threads < entries ? own[first + i * threads] : 0;
      EACH(i, 8) {
        const Index e = first + i * threads;
        if (e < entries && !(some[i] > most)) keys[atomicAdd(&count, 1u)] = e;
      }
    }
  }
  __syncthreads();

  // Positive floats order as their bits do, so a key orders by product and then by row.
  const Index found = count;
  for (Index at = self / WARP; at < found; at += threads / WARP) {
    const Key row = keys[at];
    const float* entry = weights + row * bins;
    float product = 0;
#pragma unroll 8
    for (int f = lane_index(); f < bins; f += WARP) product = fmaf(spectrum[f], entry[f], product);
    product = warp_sum(product);
    __syncwarp();
    if (lane_index() == 0) keys[at] = (Key)__float_as_uint(product) << 32 | row;
  }
  __syncthreads();

  sort(keys, found);
  for (Index at = self; at < k; at += threads) {  // Eq. 20 and 22.
    const Index row = keys[at] & 0xffffffffu, hit = query * k + at;
    const double mean = (double)__uint_as_float((unsigned)(keys[at] >> 32)) / bins;
    const double divergence = bins * log(mean) - scales[2 * query + 1];
    found_ids[hit] = ids[row];
    divergences[hit] = divergence < 0 ? 0 : divergence;
    gains[hit] = mean * scales[2 * query] / levels[row];
  }
}

// A warp for each wanted id. An unknown one gets the next entry, or the last.
KERNEL spectra(In<Index> wanted, In<float> weights, In<float> levels, In<Index> ids, Index count,
               Index entries, Index bins, Out<float> out) {
  const Index at = warp_index();
  if (at >= count) return;
  const Index id = wanted[at];
  Index row = 0, last = entries - 1;
  if (0 <= id && id < entries && ids[id] == id) row = last = id;
  while (row < last) {
    const Index middle = (row + last) / 2;
    if (ids[middle] < id) row = middle + 1;
    else last = middle;
  }
#pragma unroll 8
  for (int f = lane_index(); f < bins; f += WARP) {
    out[at * bins + f] = levels[row] / weights[row * bins + f];
  }
}
