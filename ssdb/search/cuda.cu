// Kernels of exact search on the GPU. `cuda.py` explains the method.

// A tile is 16 rows by 16 bins of bfloat16, held by a warp as mma.m16n8k16 wants it. Lane
// 4 g + t has bins 2 t and 2 t + 1 of rows g (x) and g + 8 (y), and the same 8 bins on (z, w).
struct alignas(16) Fragment {
  unsigned x, y, z, w;
};

constexpr int TILE = 16;

// A warp multiplies a patch of tiles, and a block two patches by two.
constexpr int DOWN = BLOCK_QUERIES / TILE / 2, ACROSS = BLOCK_ENTRIES / TILE / 2;
static_assert(GROUP == 4 * ACROSS, "a group is the entries that one lane holds for a query");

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

// A warp for each of the `height` rows of the tiles. The spare ones get infinite products.
KERNEL pack(In<float> weights, Index count, Index bins, Index height, Index steps,
            Out<Fragment> tiles) {
  const Index row = warp_index();
  if (row >= height) return;
  const auto value = [&](int f) { return row < count ? weights[row * bins + f] : infinity(); };
  pack_row(value, row, row < count ? bins : 1, steps, tiles);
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

// Copies to shared memory go on while the thread does. Each `commit` closes a set of them, and
// `await` waits for all but the latest sets.
INLINE void fetch(Fragment* to, const Fragment* from) {
  const auto address = __cvta_generic_to_shared(to);
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" : : "l"(address), "l"(from));
}
INLINE void commit() { asm volatile("cp.async.commit_group;" : :); }
template <int latest> INLINE void await() {
  asm volatile("cp.async.wait_group %0;" : : "n"(latest) : "memory");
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

INLINE void fetch(Fragment* to, const Fragment* from) { *to = *from; }
INLINE void commit() {}
template <int latest> INLINE void await() {}

#endif

// A block for each part of `bounds`, which is (count, width); `minima` has the least of each
// group. Neighbouring blocks take the same entries, so the table leaves the GPU's memory once.
// Tiles are fetched several steps before their use, or each step would wait for that memory.
KERNEL bound(In<Fragment> queries, In<Fragment> table, Index count, Index width, Index steps,
             Out<float> bounds, Out<float> minima) {
  constexpr int STAGES = 5, STRIPS = 2 * (DOWN + ACROSS);
  __shared__ Fragment tiles[STAGES][STRIPS][WARP];
  const int warp = threadIdx.x / WARP, lane = lane_index(), stride = steps * WARP;
  const Index parts = (count + BLOCK_QUERIES - 1) / BLOCK_QUERIES;
  Index query = blockIdx.x % parts * BLOCK_QUERIES, entry = blockIdx.x / parts * BLOCK_ENTRIES;
  const Fragment *a = queries + query / TILE * stride, *b = table + entry / TILE * stride;
  const int filled = count - query < BLOCK_QUERIES ? (count - query + TILE - 1) / TILE : 2 * DOWN;
  const auto request = [&](int step) {
    Fragment(*stage)[WARP] = tiles[step % STAGES];
    const int at = step * WARP + lane;
    if (step < steps) {
      EACH(n, (2 * DOWN + 3) / 4) if (const int i = 4 * n + warp; i < filled) {
        fetch(stage[i] + lane, a + i * stride + at);
      }
      EACH(n, ACROSS / 2) {
        fetch(stage[2 * DOWN + 4 * n + warp] + lane, b + (4 * n + warp) * stride + at);
      }
    }
    commit();
  };

  const int top = warp / 2 * DOWN, left = warp % 2 * ACROSS;
  float sums[DOWN][ACROSS][8] = {};
  EACH(step, STAGES - 1) request(step);
#pragma unroll 1
  for (int step = 0; step < steps; ++step) {
    await<STAGES - 2>();
    __syncthreads();
    request(step + STAGES - 1);
    if (top >= filled) continue;
    const Fragment(*stage)[WARP] = tiles[step % STAGES];
    Operand down[DOWN], across[ACROSS];  // Strips past `filled` give sums that are not kept.
    EACH(j, ACROSS) across[j] = operand(stage[2 * DOWN + left + j]);
    EACH(i, DOWN) down[i] = operand(stage[top + i]);
    EACH(i, DOWN) EACH(j, ACROSS) multiply(down[i], across[j], sums[i][j]);
  }

  query += top * TILE + lane / 4, entry += left * TILE;
  EACH(i, DOWN) EACH(half, 2) if (const Index row = query + i * TILE + half * 8; row < count) {
    float least = infinity();
    EACH(j, ACROSS) EACH(h, 2) {
      const Complex two = {sums[i][j][4 * h + 2 * half], sums[i][j][4 * h + 2 * half + 1]};
      *(Complex*)(bounds + row * width + entry + j * TILE + h * 8 + lane % 4 * 2) = two;
      least = fminf(least, fminf(two.re, two.im));
    }
    minima[(row * width + entry) / GROUP + lane % 4] = least;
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

// A value that at least k of the threads' `least` do not exceed. The whole block must call this.
INLINE float threshold(float least, int k) {
  __shared__ float minima[MOST_THREADS], found;
  const int self = threadIdx.x, threads = blockDim.x;
  const int voters = k < threads / WARP ? k * WARP : threads;
  minima[self] = least;
  if (self == 0) found = infinity();
  __syncthreads();
  if (self < voters) {
    for (int other = self + voters; other < threads; other += voters) {
      minima[self] = least = fminf(least, minima[other]);
    }
  }
  __syncthreads();
  if (self < voters) {
    int rank = 0;
#pragma unroll 8
    for (int other = 0; other < voters; ++other) {
      rank += minima[other] < least || (minima[other] == least && other < self);
    }
    if (rank == k - 1) found = least;
  }
  __syncthreads();
  return found;
}

// By a warp. Loads come many at a time, since each would otherwise wait for the one before.
INLINE float product(const float* spectrum, const float* entry, int bins) {
  constexpr int RUN = 12;
  float sum = 0;
  for (int first = lane_index(); first < bins; first += RUN * WARP) {
    float some[RUN];
    EACH(i, RUN) some[i] = first + i * WARP < bins ? entry[first + i * WARP] : 0;
    EACH(i, RUN) if (first + i * WARP < bins) sum = fmaf(spectrum[first + i * WARP], some[i], sum);
  }
  return warp_sum(sum);
}

// A block for each query. `room` has space for every entry to be a candidate.
KERNEL choose(In<float> queries, In<float> scales, In<float> bounds, In<float> minima,
              In<float> weights, In<float> levels, In<Index> ids, Index entries, Index width,
              Index bins, Index k, float margin, Out<Key> room, Out<Index> found_ids,
              Out<double> divergences, Out<double> gains) {
  constexpr int FEW = 512;
  __shared__ Key few[FEW];
  __shared__ unsigned count;
  const Index query = blockIdx.x, groups = width / GROUP;
  const int self = threadIdx.x, threads = blockDim.x;
  const float *own = bounds + query * width, *lows = minima + query * groups;
  Key* keys = room + query * entries;

  float least = infinity();
#pragma unroll 4
  for (Index group = self; group < groups; group += threads) least = fminf(least, lows[group]);
  if (self == 0) count = 0;
  const float most = threshold(least, k) * margin;

  for (Index group = self; least <= most && group < groups; group += threads) {
    if (lows[group] > most) continue;
    const auto member = [=](int i) {
      return group / 4 * 4 * GROUP + group % 4 * 2 + i / 2 * 8 + i % 2;
    };
    float some[GROUP];
    EACH(i, GROUP) some[i] = own[member(i)];
    EACH(i, GROUP) if (member(i) < entries && !(some[i] > most)) {
      const unsigned at = atomicAdd(&count, 1u);
      keys[at] = member(i);
      if (at < FEW) few[at] = member(i);
    }
  }
  __syncthreads();
  const Index found = count;
  if (found <= FEW) keys = few;

  // Positive floats order as their bits do, so a key orders by product and then by row.
  for (Index at = self / WARP; at < found; at += threads / WARP) {
    const Key row = keys[at];
    const float exact = product(queries + query * bins, weights + row * bins, bins);
    __syncwarp();
    if (lane_index() == 0) keys[at] = (Key)__float_as_uint(exact) << 32 | row;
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
