// Enough of CUDA to run the project's kernels on one CPU thread. Each GPU thread is a fibre that
// runs until it meets a barrier. A barrier that only some threads reach fails the launch, and
// the order of threads alternates, so that a missing barrier gives wrong results.

#include <setjmp.h>
#include <stdlib.h>
#include <ucontext.h>

#define __global__
#define __device__
#define __forceinline__ inline
#define __shared__ static

#define fabsf __builtin_fabsf
#define fmaf __builtin_fmaf
#define fmaxf __builtin_fmaxf
#define fminf __builtin_fminf
#define log __builtin_log
#define logf __builtin_logf
#define sqrtf __builtin_sqrtf

static struct { unsigned x; } threadIdx, blockIdx, blockDim;

namespace emulator {

enum State { READY, AT_WARP, AT_BLOCK, DONE };
constexpr unsigned THREADS = 1024, STACK = 1 << 17;

static struct Fibre {
  jmp_buf place;
  State state;
  bool started;
  unsigned exchanges, offered[2][6];
} fibres[THREADS];
static jmp_buf scheduler;
static void (*body)(void**);
static void** arguments;

__attribute__((noinline)) static void pause(State state) {
  fibres[threadIdx.x].state = state;
  if (!_setjmp(fibres[threadIdx.x].place)) _longjmp(scheduler, 1);
}

static void work() {
  for (;;) body(arguments), pause(DONE);
}

__attribute__((noinline)) static void resume(unsigned thread) {
  static ucontext_t context;
  threadIdx.x = thread;
  if (_setjmp(scheduler)) return;
  if (fibres[thread].started) _longjmp(fibres[thread].place, 1);
  fibres[thread].started = true;
  getcontext(&context);
  context.uc_stack.ss_sp = malloc(STACK), context.uc_stack.ss_size = STACK;
  makecontext(&context, work, 0);
  setcontext(&context);
}

static bool agree(unsigned first, unsigned count) {
  for (unsigned i = 1; i < count; ++i) {
    if (fibres[first + i].state != fibres[first].state) return false;
  }
  return true;
}

static bool run_block(bool backwards) {
  const unsigned warps = blockDim.x / 32;
  for (unsigned i = 0; i < blockDim.x; ++i) fibres[i].exchanges = 0;
  do {
    for (unsigned warp = 0; warp < warps; ++warp) {
      const unsigned first = 32 * (backwards ? warps - 1 - warp : warp);
      do {
        for (unsigned lane = 0; lane < 32; ++lane) resume(first + (backwards ? 31 - lane : lane));
        if (!agree(first, 32)) return false;
      } while (fibres[first].state == AT_WARP);
    }
    if (!agree(0, blockDim.x)) return false;
  } while (fibres[0].state == AT_BLOCK);
  return true;
}

static bool run(void (*kernel)(void**), unsigned blocks, unsigned threads, void** args) {
  body = kernel, arguments = args, blockDim.x = threads;
#ifdef __SSE__
  const unsigned mode = __builtin_ia32_stmxcsr();
  __builtin_ia32_ldmxcsr(mode | 0x8040);  // CuPy compiles with subnormals flushed to zero.
#endif
  bool fine = true;
  for (blockIdx.x = 0; fine && blockIdx.x < blocks; ++blockIdx.x) fine = run_block(blockIdx.x % 2);
#ifdef __SSE__
  __builtin_ia32_ldmxcsr(mode);
#endif
  if (!fine) {
    for (Fibre& fibre : fibres) fibre.started = false;
  }
  return fine;
}

// Shows this lane's words to its warp. Two slots alternate, so one barrier is enough.
template <class... Words> static unsigned exchange(Words... words) {
  Fibre& own = fibres[threadIdx.x];
  unsigned slot = own.exchanges++ % 2, i = 0;
  ((own.offered[slot][i++] = words), ...);
  pause(AT_WARP);
  return slot;
}

static const unsigned* offer(unsigned lane, unsigned slot) {
  return fibres[threadIdx.x / 32 * 32 + lane].offered[slot];
}

// Arguments arrive as the driver gets them: an address for each.
template <unsigned... I> struct Indices {};
template <class... P, unsigned... I>
static void call(void (*kernel)(P...), void** args, Indices<I...>) {
  kernel(*static_cast<P*>(args[I])...);
}
template <class... P> static void call(void (*kernel)(P...), void** args) {
  call(kernel, args, Indices<__integer_pack(sizeof...(P))...>{});
}

template <class... P> static const char* signature(void (*)(P...)) { return __PRETTY_FUNCTION__; }

}  // namespace emulator

#define EXPORT(name)                                                                       \
  extern "C" bool launch_##name(unsigned blocks, unsigned threads, void** args) {          \
    return emulator::run([](void** a) { emulator::call(name, a); }, blocks, threads, args); \
  }                                                                                        \
  extern "C" const char* signature_##name() { return emulator::signature(name); }

inline float __uint_as_float(unsigned bits) { return __builtin_bit_cast(float, bits); }
inline unsigned __float_as_uint(float value) { return __builtin_bit_cast(unsigned, value); }
inline unsigned atomicAdd(unsigned* sum, unsigned term) { return (*sum += term) - term; }
inline void __syncthreads() { emulator::pause(emulator::AT_BLOCK); }
inline void __syncwarp() { emulator::pause(emulator::AT_WARP); }

inline float __shfl_xor_sync(unsigned, float value, int gap) {
  const unsigned slot = emulator::exchange(__float_as_uint(value));
  return __uint_as_float(emulator::offer(threadIdx.x % 32 ^ gap, slot)[0]);
}

// Inline assembly becomes a call, named after the instruction, with its operands in order.
inline void ptx_prefetch(const void* address) { (void)*static_cast<const volatile char*>(address); }

// The layouts are those of CUTLASS's MMA_Traits<SM80_16x8x16_F32BF16BF16F32_TN>. Lane 4 g + t
// has, of A (row, k) and B (k, column), k = 2 t + half + 8 upper:
//   a[lower + 2 upper] for row g + 8 lower, b[upper] for column g,
// and d[j + 2 lower] for row g + 8 lower, column 2 t + j.
inline void ptx_mma(float& d0, float& d1, float& d2, float& d3, unsigned a0, unsigned a1,
                    unsigned a2, unsigned a3, unsigned b0, unsigned b1) {
  const unsigned slot = emulator::exchange(a0, a1, a2, a3, b0, b1), lane = threadIdx.x % 32;
  float* d[] = {&d0, &d1, &d2, &d3};
  for (unsigned lower = 0; lower < 2; ++lower) {
    for (unsigned j = 0; j < 2; ++j) {
      float sum = 0;
      for (unsigned t = 0; t < 4; ++t) {
        const unsigned* a = emulator::offer(lane / 4 * 4 + t, slot);
        const unsigned* b = emulator::offer((lane % 4 * 2 + j) * 4 + t, slot) + 4;
        for (unsigned upper = 0; upper < 2; ++upper) {
          const unsigned left = a[lower + 2 * upper], right = b[upper];
          sum += __uint_as_float(left << 16) * __uint_as_float(right << 16) +
                 __uint_as_float(left >> 16 << 16) * __uint_as_float(right >> 16 << 16);
        }
      }
      *d[j + 2 * lower] += sum;
    }
  }
}
