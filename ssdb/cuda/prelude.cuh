// Precedes every source file. Nothing is included, so NVRTC needs no CUDA headers.

#define KERNEL extern "C" __global__ void
#define INLINE __device__ __forceinline__

typedef long long Index;
typedef unsigned long long Key;

// A kernel's arrays are contiguous, and no output overlaps another argument.
template <class T> using In = const T* __restrict__;
template <class T> using Out = T*;

constexpr int WARP = 32;

INLINE Index thread_index() { return (Index)blockIdx.x * blockDim.x + threadIdx.x; }
INLINE Index warp_index() { return thread_index() / WARP; }
INLINE int lane_index() { return threadIdx.x % WARP; }

// Every lane of the warp must call these, and every lane gets the same result.
INLINE float warp_sum(float value) {
  for (int gap = WARP / 2; gap; gap /= 2) value += __shfl_xor_sync(~0u, value, gap);
  return value;
}

INLINE float warp_max(float value) {
  for (int gap = WARP / 2; gap; gap /= 2) value = fmaxf(value, __shfl_xor_sync(~0u, value, gap));
  return value;
}

struct alignas(8) Complex {
  float re, im;
};

INLINE Complex operator+(Complex a, Complex b) { return {a.re + b.re, a.im + b.im}; }
INLINE Complex operator-(Complex a, Complex b) { return {a.re - b.re, a.im - b.im}; }
INLINE Complex operator*(Complex a, float b) { return {a.re * b, a.im * b}; }
INLINE Complex operator/(Complex a, float b) { return {a.re / b, a.im / b}; }
INLINE Complex operator*(Complex a, Complex b) {
  return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
}
INLINE void operator+=(Complex& a, Complex b) { a = a + b; }
INLINE void operator-=(Complex& a, Complex b) { a = a - b; }
INLINE void operator*=(Complex& a, float b) { a = a * b; }
INLINE Complex conj(Complex a) { return {a.re, -a.im}; }
INLINE float abs2(Complex a) { return a.re * a.re + a.im * a.im; }

// Loops are unrolled only where their arrays can stay in registers.
#if defined(MICS) && MICS > 8 || defined(RANK) && RANK > 16
#define UNROLLED _Pragma("unroll 1")
#else
#define UNROLLED _Pragma("unroll")
#endif
#define EACH(i, count) UNROLLED for (int i = 0; i < (count); ++i)
