// Small matrices, MICS square, with a thread for each bin. The steps are those of
// `cpu_matrices.py`, except that a covariance is factored whenever it is needed: the driver
// reserves a thread's arrays for every thread that the GPU can hold, so they must be few.

typedef Complex Vector[MICS];
typedef Complex Matrix[MICS][MICS];

INLINE void set_identity(Matrix a) {
  EACH(i, MICS) EACH(j, MICS) a[i][j] = {i == j ? 1.0f : 0.0f, 0};
}

INLINE void load(const Complex* first, Index bins, Matrix a) {
  EACH(i, MICS) EACH(j, MICS) a[i][j] = first[(i * MICS + j) * bins];
}

INLINE float norm2(const Vector z) {
  float sum = 0;
  EACH(i, MICS) sum += abs2(z[i]);
  return sum;
}

// a^H b.
INLINE Complex inner(const Vector a, const Vector b) {
  Complex sum = {0, 0};
  EACH(i, MICS) sum += conj(a[i]) * b[i];
  return sum;
}

INLINE Complex dot(const Vector row, const Matrix a, int column) {
  Complex sum = {0, 0};
  EACH(c, MICS) sum += row[c] * a[c][column];
  return sum;
}

// The Cholesky factor L of one covariance.
struct Factor {
  Complex below[MICS * (MICS - 1) / 2 + 1];
  float inverse[MICS];  // Of the diagonal.

  INLINE Complex& at(int i, int j) { return below[i * (i - 1) / 2 + j]; }

  INLINE Factor(const Complex* u, Index bins) {
    EACH(i, MICS) EACH(j, i + 1) {
      const Complex entry = u[(i * MICS + j) * bins];
      Complex value = entry;
      EACH(c, j) value -= at(i, c) * conj(at(j, c));
      if (j < i) {
        at(i, j) = value * inverse[j];
      } else {  // Rounding can leave a pivot at or below zero when the outputs are alike.
        inverse[i] = 1 / sqrtf(fmaxf(value.re, entry.re * 1e-6f));
      }
    }
  }

  // z = L^-1 times column n of a.
  INLINE void forward(const Matrix a, int n, Vector z) {
    EACH(i, MICS) {
      Complex value = a[i][n];
      EACH(c, i) value -= at(i, c) * z[c];
      z[i] = value * inverse[i];
    }
  }

  // row = (L^-H z / |z|)^H, which makes w^H U w = 1 (eq. 11).
  INLINE void backward(const Vector z, Vector row) {
    const float scale = 1 / sqrtf(norm2(z));
    EACH(done, MICS) {
      const int i = MICS - 1 - done;
      Complex value = conj(z[i]) * scale;
      EACH(c, done) value -= at(i + 1 + c, i) * row[i + 1 + c];
      row[i] = value * inverse[i];
    }
  }
};

// Eq. 10 and 11 for output n, keeping a = rows^-1.
INLINE void single(Factor& factor, int n, Matrix rows, Matrix a) {
  Vector z;
  factor.forward(a, n, z);
  factor.backward(z, rows[n]);
  const float scale = 1 / dot(rows[n], a, n).re;
  EACH(i, MICS) a[i][n] *= scale;
  EACH(j, MICS) if (j != n) {
    const Complex overlap = dot(rows[n], a, j);
    EACH(i, MICS) a[i][j] -= a[i][n] * overlap;
  }
}

// Bring a = rows^-1 up to date after rows n and o have changed.
INLINE void follow(const Matrix rows, int n, int o, Matrix a) {
  const Complex nn = dot(rows[n], a, n), no = dot(rows[n], a, o);
  const Complex on = dot(rows[o], a, n), oo = dot(rows[o], a, o);
  const Complex det = nn * oo - no * on, inverse = conj(det) / abs2(det);
  EACH(i, MICS) {
    const Complex left = a[i][n] * inverse, right = a[i][o] * inverse;
    a[i][n] = left * oo - right * on;
    a[i][o] = right * nn - left * no;
  }
  EACH(j, MICS) if (j != n && j != o) {
    const Complex nj = dot(rows[n], a, j), oj = dot(rows[o], a, j);
    EACH(i, MICS) a[i][j] -= a[i][n] * nj + a[i][o] * oj;
  }
}

// The best outputs n and o, whose models are `own` and `other`, with the rest fixed.
INLINE void pair(Factor& own, Factor& other, int n, int o, Matrix rows, Matrix a) {
  Vector p, q, r, s;
  own.forward(a, n, p), own.forward(a, o, q);
  other.forward(a, n, r), other.forward(a, o, s);
  // Make the first model's two vectors orthonormal, so that the problem is an ordinary one.
  const float norm = norm2(p);
  const Complex overlap = inner(p, q) / norm;
  EACH(i, MICS) q[i] -= overlap * p[i], s[i] -= overlap * r[i];
  const float first = 1 / sqrtf(norm), second = 1 / sqrtf(fmaxf(norm2(q), 1e-30f));
  EACH(i, MICS) p[i] *= first, q[i] *= second, r[i] *= first, s[i] *= second;
  // Output o takes the eigenvector (h0, h1) of the larger eigenvalue, and n the other.
  const float g00 = norm2(r), g11 = norm2(s), half = (g11 - g00) / (g11 + g00) * 0.5f;
  const Complex g10 = inner(s, r) / (g11 + g00);
  const Complex big = {sqrtf(half * half + abs2(g10)) + fabsf(half) + 1e-12f, 0};
  const Complex h0 = half < 0 ? big : conj(g10), h1 = half < 0 ? g10 : big;
  EACH(i, MICS) p[i] = conj(h1) * p[i] - conj(h0) * q[i], r[i] = h0 * r[i] + h1 * s[i];
  own.backward(p, rows[n]);
  other.backward(r, rows[o]);
  follow(rows, n, o, a);
}

KERNEL solve_head(In<Complex> u, In<Complex> w, In<Index> steps, Index batch, Index models,
                  Index count, Index bins, Out<Complex> out) {
  const Index b = thread_index() / bins, f = thread_index() % bins, size = MICS * MICS * bins;
  if (b >= batch) return;
  const auto model = [=](int n) {
    return u + (b * models + (n < models ? n : models - 1)) * size + f;
  };
  Matrix rows, a;
  set_identity(rows), set_identity(a);
#pragma unroll 1
  for (Index step = 0; step < count; ++step) {
    const int n = steps[2 * step], o = steps[2 * step + 1];
    Factor own(model(n), bins);
    if (n == o) {
      single(own, n, rows, a);
    } else {
      Factor other(model(o), bins);
      pair(own, other, n, o, rows, a);
    }
  }
  load(w + b * size + f, bins, a);
  EACH(i, MICS) EACH(j, MICS) out[b * size + (i * MICS + j) * bins + f] = dot(rows[i], a, j);
}

// Gram-Schmidt gives G W = Q with no pivoting; then W^-1 = Q^H G.
KERNEL invert(In<Complex> w, Index batch, Index bins, Out<Complex> a, Out<float> logdet) {
  const Index b = thread_index() / bins, f = thread_index() % bins, size = MICS * MICS * bins;
  if (b >= batch) return;
  Matrix q, g;
  load(w + b * size + f, bins, q), set_identity(g);
  float volume = 0;
  EACH(i, MICS) {
#pragma unroll 1
    for (int twice = 0; twice < 2; ++twice) {
      EACH(j, i) {
        const Complex overlap = inner(q[j], q[i]);
        EACH(c, MICS) q[i][c] -= overlap * q[j][c], g[i][c] -= overlap * g[j][c];
      }
    }
    const float norm = norm2(q[i]) + 1e-36f, scale = 1 / sqrtf(norm);
    volume += logf(norm);
    EACH(c, MICS) q[i][c] *= scale, g[i][c] *= scale;
  }
  logdet[b * bins + f] = volume * 0.5f;
  EACH(i, MICS) EACH(j, MICS) {
    Complex value = {0, 0};
    EACH(c, MICS) value += conj(q[c][i]) * g[c][j];
    a[b * size + (i * MICS + j) * bins + f] = value;
  }
}
