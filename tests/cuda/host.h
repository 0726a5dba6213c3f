// Enough of CUDA to run the shipped kernels on the host. It takes the place of ptx.cuh.
//
// A block's threads are coroutines. One warp runs until it reaches a barrier, and only then the
// next, so a missing barrier shows as a wrong result in one of the two orders of warps.

#include <algorithm>
#include <cmath>
#include <csetjmp>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <type_traits>
#include <ucontext.h>
#include <utility>

#define INLINE inline
#define __global__
#define __launch_bounds__(...)

struct alignas(8) float2 { float x, y; };
struct alignas(8) uint2 { unsigned x, y; };
struct alignas(16) uint4 { unsigned x, y, z, w; };
struct { unsigned x, y; } threadIdx, blockIdx, blockDim;
uint4* dynamic_shared_memory;

namespace host {

enum Wait { READY, SHUFFLE, PRODUCT, BARRIER, DONE };

struct Thread {
  jmp_buf place;
  Wait wait;
  int source;
  unsigned word, a[4], b[2];
  float* c;
};

constexpr int MAX_THREADS = 256;
Thread threads[MAX_THREADS];
alignas(16) char stacks[MAX_THREADS][65536 + 320];  // staggered, to spread them over the cache
jmp_buf scheduler;
std::function<void()> body;

inline Thread& self() { return threads[threadIdx.x]; }

// Unlike swapcontext, these jumps make no system call.
__attribute__((noinline)) void wait_for(Wait reason) {
  self().wait = reason;
  if (!_setjmp(self().place)) _longjmp(scheduler, 1);
}

__attribute__((noinline)) void resume(int thread) {
  threadIdx.x = thread;
  if (!_setjmp(scheduler)) _longjmp(self().place, 1);
}

void live() {
  for (;;) {
    wait_for(DONE);
    body();
  }
}

__attribute__((noinline)) void create(int thread) {
  ucontext_t context;
  getcontext(&context);
  context.uc_stack.ss_sp = stacks[thread];
  context.uc_stack.ss_size = sizeof stacks[thread];
  makecontext(&context, live, 0);
  threadIdx.x = thread;
  if (!_setjmp(scheduler)) setcontext(&context);
}

inline float half_of(unsigned word, int which) {
  _Float16 halves[2];
  memcpy(halves, &word, 4);
  return halves[which];
}

// Tensor cores cut their sums short where IEEE would round them.
inline float toward_zero(double exact) {
  unsigned long long bits;
  memcpy(&bits, &exact, 8);
  bits &= ~0ull << 29;
  memcpy(&exact, &bits, 8);
  return exact;
}

// C += A B. Elements are placed by the strides that NVIDIA's CuTe gives for mma.m16n8k16, in which
// A and C are indexed by row + 16 column, and B by column + 8 row. mma.m16n8k8 is the first half.
__attribute__((no_sanitize("alignment", "bounds"))) void multiply(Thread* warp) {
  double a[256], b[128], c[128] = {};
  for (int lane = 0; lane < 32; ++lane) {
    const int t = lane % 4, g = lane / 4;
    for (int v = 0; v < 8; ++v)
      a[32 * t + g + 16 * (v % 2) + 8 * (v / 2 % 2) + 128 * (v / 4)] = half_of(warp[lane].a[v / 2], v % 2);
    for (int v = 0; v < 4; ++v)
      b[16 * t + g + 8 * (v % 2) + 64 * (v / 2)] = half_of(warp[lane].b[v / 2], v % 2);
  }
  for (int n = 0; n < 8; ++n)
    for (int k = 0; k < 16; ++k)
      for (int m = 0; m < 16; ++m) c[m + 16 * n] += a[m + 16 * k] * b[n + 8 * k];
  for (int lane = 0; lane < 32; ++lane)
    for (int v = 0; v < 4; ++v) {
      float& sum = warp[lane].c[v];
      sum = toward_zero(sum + c[32 * (lane % 4) + lane / 4 + 16 * (v % 2) + 8 * (v / 2)]);
    }
}

void require(bool condition, const char* complaint) {
  if (!condition) fprintf(stderr, "%s\n", complaint), abort();
}

Wait run_warp(int first, bool backwards) {
  Thread* warp = threads + first;
  for (;;) {
    for (int lane = 0; lane < 32; ++lane) resume(first + (backwards ? 31 - lane : lane));
    const Wait wait = warp[0].wait;
    for (int lane = 0; lane < 32; ++lane) require(warp[lane].wait == wait, "a warp has diverged");
    if (wait >= BARRIER) return wait;
    if (wait == PRODUCT) multiply(warp);
    if (wait == SHUFFLE) {
      unsigned words[32];
      for (int lane = 0; lane < 32; ++lane) words[lane] = warp[warp[lane].source].word;
      for (int lane = 0; lane < 32; ++lane) warp[lane].word = words[lane];
    }
  }
}

void run_block(bool backwards) {
  const int count = blockDim.x;
  for (;;) {
    int waiting = 0;
    for (int first = 0; first < count; first += 32)
      waiting += 32 * (run_warp(backwards ? count - 32 - first : first, backwards) == BARRIER);
    if (!waiting) return;
    require(waiting == count, "some threads have missed a barrier");
    const bool any = std::any_of(threads, threads + count, [](Thread& t) { return t.word; });
    for (int thread = 0; thread < count; ++thread) threads[thread].word = any;
  }
}

struct Launch {
  unsigned columns, rows, threads, shared_bytes, backwards;
  uint4* shared;
  const char* kinds;  // a letter for each argument: p a pointer, i 64-bit integer, f a float
  void** arguments;
};

template <class T>
constexpr char kind = std::is_pointer_v<T>           ? 'p'
                      : std::is_same_v<T, long long> ? 'i'
                      : std::is_same_v<T, float>     ? 'f'
                                                     : '?';

template <class... Parameters, size_t... I>
bool run_grid(void (*kernel)(Parameters...), const Launch& launch, std::index_sequence<I...>) {
  const char kinds[] = {kind<Parameters>..., 0};
  if (strcmp(kinds, launch.kinds) || launch.threads % 32 || launch.threads > MAX_THREADS) return false;
  for (static int created = 0; created < MAX_THREADS; ++created) create(created);
  body = [&] { kernel(*static_cast<Parameters*>(launch.arguments[I])...); };
  blockDim.x = launch.threads;
  dynamic_shared_memory = launch.shared;
  for (blockIdx.y = 0; blockIdx.y < launch.rows; ++blockIdx.y)
    for (blockIdx.x = 0; blockIdx.x < launch.columns; ++blockIdx.x) {
      if (launch.shared_bytes) memset(launch.shared, 0xff, launch.shared_bytes);  // NaN in any width
      run_block(launch.backwards);
    }
  return true;
}

template <class... Parameters>
bool run_grid(void (*kernel)(Parameters...), const Launch& launch) {
  return run_grid(kernel, launch, std::index_sequence_for<Parameters...>());
}

}  // namespace host

#define EXPORT(kernel) \
  extern "C" bool launch_##kernel(const host::Launch* launch) { return host::run_grid(kernel, *launch); }

inline int __syncthreads_or(int vote) {
  host::self().word = vote != 0;
  host::wait_for(host::BARRIER);
  return host::self().word;
}

inline void __syncthreads() { __syncthreads_or(0); }

template <class T>
T __shfl_sync(unsigned lanes, T value, int source) {
  static_assert(sizeof(T) == 4);
  host::require(lanes == 0xffffffff, "only whole warps are simulated");
  memcpy(&host::self().word, &value, 4);
  host::self().source = source & 31;
  host::wait_for(host::SHUFFLE);
  memcpy(&value, &host::self().word, 4);
  return value;
}

inline float __int_as_float(int bits) {
  float value;
  memcpy(&value, &bits, 4);
  return value;
}

inline unsigned pack_halves(float first, float second) {
  const _Float16 halves[] = {_Float16(first), _Float16(second)};
  unsigned pair;
  memcpy(&pair, halves, 4);
  return pair;
}

inline float2 unpack_halves(unsigned pair) { return {host::half_of(pair, 0), host::half_of(pair, 1)}; }

// Each is off by as much as the GPU's may be, two units in the last place and one.
inline float fast_exp2(float x) { return exp2f(x) * (1 + 0x1p-22f); }
inline float fast_reciprocal(float x) { return 1 / x * (1 - 0x1p-23f); }

namespace host {
inline void offer_product(float* c, uint4 a, uint2 b) {
  self().c = c;
  memcpy(self().a, &a, sizeof a);
  memcpy(self().b, &b, sizeof b);
  wait_for(PRODUCT);
}
}  // namespace host

#if __CUDA_ARCH__ >= 800
inline void mma_16x8x16(float* c, uint4 a, uint2 b) { host::offer_product(c, a, b); }
#elif __CUDA_ARCH__ >= 750
inline void mma_16x8x8(float* c, uint2 a, unsigned b) { host::offer_product(c, {a.x, a.y}, {b}); }
#endif
