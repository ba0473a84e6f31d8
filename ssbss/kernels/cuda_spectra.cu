// Kernels that read the mixture's spectra, for MICS microphones. `cuda.py` has the conventions.

// The values of one bin along an axis whose elements are `stride` apart.
INLINE void gather(const Complex* first, Index stride, Complex* values) {
  EACH(j, MICS) values[j] = first[j * stride];
}

INLINE Complex dot(const Complex* a, const Complex* b) {
  Complex sum = {0, 0};
  EACH(j, MICS) sum += a[j] * b[j];
  return sum;
}

// One output in one bin of one frame. `line` counts (batch, outputs, frames).
struct Output {
  Complex row[MICS], value;
  Index at;  // In (batch, bins).

  INLINE Output(const Complex* x, const Complex* w, Index outputs, Index frames, Index bins,
                Index line, Index f) {
    const Index filter = line / frames, b = filter / outputs;
    Complex heard[MICS];
    gather(w + filter * MICS * bins + f, bins, row);
    gather(x + (b * MICS * frames + line % frames) * bins + f, frames * bins, heard);
    value = dot(row, heard), at = b * bins + f;
  }

  INLINE float power(const float* noise) const {
    float gain = 0;
    EACH(j, MICS) gain += abs2(row[j]);
    return abs2(value) + gain * noise[at];
  }
};

// A thread for each element of y.
KERNEL demix(In<Complex> x, In<Complex> w, Index batch, Index outputs, Index frames, Index bins,
             Out<Complex> y) {
  const Index i = thread_index();
  if (i >= batch * outputs * frames * bins) return;
  y[i] = Output(x, w, outputs, frames, bins, i / bins, i % bins).value;
}

// A thread for each element of p.
KERNEL demix_power(In<Complex> x, In<Complex> w, In<float> noise, Index batch, Index outputs,
                   Index frames, Index bins, Out<float> p) {
  const Index i = thread_index();
  if (i >= batch * outputs * frames * bins) return;
  p[i] = Output(x, w, outputs, frames, bins, i / bins, i % bins).power(noise);
}

// A warp for each element of out.
KERNEL frame_power(In<Complex> x, In<Complex> w, In<float> noise, Index batch, Index outputs,
                   Index frames, Index bins, Out<float> out) {
  const Index line = warp_index();
  if (line >= batch * outputs * frames) return;
  float sum = 0;
  for (Index f = lane_index(); f < bins; f += WARP) {
    sum += Output(x, w, outputs, frames, bins, line, f).power(noise);
  }
  sum = warp_sum(sum);
  if (lane_index() == 0) out[line] = sum / bins;
}

// A thread for each bin of each model. `v` is (batch, given, frames, width), width 1 or bins.
KERNEL covariances(In<Complex> x, In<Complex> w, In<float> v, In<float> noise, Index batch,
                   Index models, Index given, Index frames, Index width, Index bins,
                   Out<Complex> u) {
  const Index model = thread_index() / bins, f = thread_index() % bins;
  if (model >= batch * models) return;
  const Index b = model / models, k = model % models;
  const Index first = (b * given + k) * frames * width + (width > 1 ? f : 0);
  Complex rows[MICS][MICS], sums[MICS * (MICS + 1) / 2] = {};
  EACH(i, MICS) gather(w + (b * MICS + i) * MICS * bins + f, bins, rows[i]);
  float weights = 0;
#if MICS <= 4
#pragma unroll 4
#endif
  for (Index t = 0; t < frames; ++t) {
    Complex heard[MICS], y[MICS];
    gather(x + (b * MICS * frames + t) * bins + f, frames * bins, heard);
    const float weight = (1.0f / frames) / (k < given ? v[first + t * width] : 1.0f);
    weights += weight;
    EACH(i, MICS) {
      y[i] = dot(rows[i], heard);
      EACH(j, i + 1) sums[i * (i + 1) / 2 + j] += y[i] * conj(y[j]) * weight;
    }
  }
  EACH(i, MICS) EACH(j, i + 1) {
    Complex floor = {0, 0};
    EACH(c, MICS) floor += rows[i][c] * conj(rows[j][c]);
    u[((model * MICS + i) * MICS + j) * bins + f] =
        sums[i * (i + 1) / 2 + j] + floor * noise[b * bins + f] * weights;
  }
}
