// Just enough CUDA to compile kernels/*.cu with g++ and run it on one host thread.
//
// Each thread of a block is a fiber that runs until it meets a barrier or a warp collective. A
// warp runs as far as it can before the next starts, and the order is reversed at every other
// launch, so a missing barrier gives a wrong answer.

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>

#include <type_traits>
#include <utility>

#define __global__
#define __device__
#define __host__
#define __shared__ static
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __align__(n) __attribute__((aligned(n)))

struct dim3 { unsigned x, y, z; };
struct alignas(8) int2 { int x, y; };
struct alignas(16) int4 { int x, y, z, w; };
struct alignas(8) float2 { float x, y; };
struct alignas(16) float4 { float x, y, z, w; };
struct alignas(16) double2 { double x, y; };

static dim3 threadIdx, blockIdx, blockDim, gridDim;
constexpr int warpSize = 32;

namespace host {

using Word = unsigned long long;
enum State { RUNNABLE, AT_COLLECTIVE, AT_BARRIER, FINISHED };
constexpr int BALLOT = -1;
constexpr size_t STACK_BYTES = (64 << 10) + 320;  // Uneven, so stacks use different cache sets.

struct Fiber {
    void* context[5];
    State state;
    dim3 index;
    unsigned mask;
    int source;  // The lane to read, or BALLOT.
    Word given, taken;
    bool started;
};

static Fiber fibers[1024], *current;
static void* scheduler[5];
static void (*kernel)(void**);
static void** arguments;
static void* dynamic_shared;
static const char* fault;

// swapcontext makes a system call at each switch; the compiler's own jumps do not.
__attribute__((noinline)) static void jump(void** to) { __builtin_longjmp(to, 1); }
__attribute__((noinline)) static void transfer(void** from, void** to) {
    if (!__builtin_setjmp(from)) jump(to);
}
static void wait(State state) {
    current->state = state;
    transfer(current->context, scheduler);
}
static void live() {
    for (;;) {
        kernel(arguments);
        wait(FINISHED);
    }
}
__attribute__((noinline)) static void start() {
    static ucontext_t context;
    getcontext(&context);
    context.uc_stack = {malloc(STACK_BYTES), 0, STACK_BYTES};
    makecontext(&context, live, 0);
    current->started = true;
    if (!__builtin_setjmp(scheduler)) setcontext(&context);
}
static void resume(Fiber* fiber) {
    current = fiber;
    threadIdx = fiber->index;
    fiber->started ? transfer(scheduler, fiber->context) : start();
}

// Completes each collective whose lanes have all arrived. Returns whether there was one.
static bool exchange(Fiber* warp, int lanes) {
    bool any = false;
    for (int first = 0; first < lanes; ++first) {
        if (warp[first].state != AT_COLLECTIVE) continue;
        unsigned mask = warp[first].mask, present = 0, absent = 0, votes = 0;
        if (!(mask >> first & 1)) fault = "a lane is not in its own mask";
        for (int lane = 0; lane < lanes; ++lane) {
            if (!(mask >> lane & 1) || warp[lane].state == FINISHED) continue;
            bool here = warp[lane].state == AT_COLLECTIVE && warp[lane].mask == mask;
            (here ? present : absent) |= 1u << lane;
            votes |= unsigned(warp[lane].given != 0) << lane;
        }
        if (absent || !present) continue;
        for (int lane = 0; lane < lanes; ++lane) {
            if (!(present >> lane & 1)) continue;
            int source = warp[lane].source;  // Reading an absent lane is undefined: give NaN.
            warp[lane].taken =
                source == BALLOT ? votes : present >> source & 1 ? warp[source].given : ~Word(0);
            warp[lane].state = RUNNABLE;
        }
        any = true;
    }
    return any;
}

static void run_block(int threads, bool reversed) {
    int warps = (threads + 31) / 32;
    for (int t = 0; t < threads; ++t) fibers[t].state = RUNNABLE;
    for (int waiting = 1; waiting && !fault;) {
        for (int w = 0; w < warps; ++w) {
            int first = 32 * (reversed ? warps - 1 - w : w);
            int lanes = threads - first < 32 ? threads - first : 32;
            do {
                for (int lane = 0; lane < lanes; ++lane) {
                    Fiber* fiber = fibers + first + (reversed ? lanes - 1 - lane : lane);
                    if (fiber->state == RUNNABLE) resume(fiber);
                }
            } while (exchange(fibers + first, lanes));
        }
        Word votes = waiting = 0;
        for (Fiber* f = fibers; f < fibers + threads; ++f) {
            if (f->state == AT_COLLECTIVE) fault = "deadlock in a warp collective";
            if (f->state == AT_BARRIER) ++waiting, votes += f->given;
        }
        if (waiting && waiting < threads) fault = "some threads of a block skipped a barrier";
        for (Fiber* f = fibers; f < fibers + threads; ++f) f->state = RUNNABLE, f->taken = votes;
    }
}

static const char* launch(void (*body)(void**), void** values, const unsigned* shape) {
    static bool reversed;
    reversed = !reversed;
    kernel = body, arguments = values, fault = nullptr;
    gridDim = {shape[0], shape[1], shape[2]};
    blockDim = {shape[3], shape[4], shape[5]};
    unsigned threads = blockDim.x * blockDim.y * blockDim.z, shared_bytes = shape[6];
    for (unsigned t = 0; t < threads; ++t)
        fibers[t].index = {t % blockDim.x, t / blockDim.x % blockDim.y,
                           t / blockDim.x / blockDim.y};
    dynamic_shared = malloc(shared_bytes);
    Word blocks = Word(gridDim.x) * gridDim.y * gridDim.z;
    for (Word i = 0; i < blocks && !fault; ++i) {
        Word b = reversed ? blocks - 1 - i : i;
        blockIdx = {unsigned(b % gridDim.x), unsigned(b / gridDim.x % gridDim.y),
                    unsigned(b / gridDim.x / gridDim.y)};
        memset(dynamic_shared, 0xff, shared_bytes);
        run_block(threads, reversed);
    }
    free(dynamic_shared);
    if (fault)  // Fibers that stopped midway cannot be used again.
        for (Fiber& fiber : fibers) fiber.started = false;
    return fault;
}

template <typename... P, size_t... I>
void apply(void (*function)(P...), void** values, std::index_sequence<I...>) {
    function(*static_cast<P*>(values[I])...);
}
template <typename... P>
void apply(void (*function)(P...), void** values) {
    apply(function, values, std::index_sequence_for<P...>());
}

// Writes a parameter as NumPy's kind and size, and `*` for a pointer: "f4* ".
template <typename P>
void describe(char*& text) {
    using T = std::remove_cv_t<std::remove_pointer_t<P>>;
    static_assert(std::is_arithmetic_v<T>, "a kernel takes numbers, and pointers to numbers");
    *text++ = std::is_same_v<T, bool> ? 'b'
              : std::is_floating_point_v<T> ? 'f'
              : std::is_signed_v<T> ? 'i' : 'u';
    *text++ = '0' + sizeof(T);
    if (std::is_pointer_v<P>) *text++ = '*';
    *text++ = ' ';
}
template <typename... P>
void signature(void (*)(P...), char* text) { (describe<P>(text), ...); }

template <typename To, typename From>
To bits(From from) {
    To to = 0;
    memcpy(&to, &from, sizeof(To) < sizeof(From) ? sizeof(To) : sizeof(From));
    return to;
}
static int lane() { return (current - fibers) % 32; }
template <typename T>
T collective(unsigned mask, T value, int source) {
    current->mask = mask, current->source = source, current->given = bits<Word>(value);
    wait(AT_COLLECTIVE);
    return bits<T>(current->taken);
}

}  // namespace host

inline int __syncthreads_count(int vote) {
    host::current->given = vote != 0;
    host::wait(host::AT_BARRIER);
    return host::current->taken;
}
inline int __syncthreads_or(int vote) { return __syncthreads_count(vote) != 0; }
inline int __syncthreads_and(int vote) { return __syncthreads_count(!vote) == 0; }
inline void __syncthreads() { __syncthreads_count(0); }

inline unsigned __ballot_sync(unsigned mask, int vote) {
    return host::collective<unsigned>(mask, vote, host::BALLOT);
}
inline int __any_sync(unsigned mask, int vote) { return __ballot_sync(mask, vote) != 0; }
inline int __all_sync(unsigned mask, int vote) { return __ballot_sync(mask, !vote) == 0; }
inline void __syncwarp(unsigned mask = ~0u) { __ballot_sync(mask, 0); }

template <typename T>
T __shfl_sync(unsigned mask, T value, int source, int width = 32) {
    return host::collective(mask, value, (host::lane() & -width) + (source & (width - 1)));
}
template <typename T>
T __shfl_down_sync(unsigned mask, T value, int by, int width = 32) {
    int lane = host::lane();
    return host::collective(mask, value, lane % width + by < width ? lane + by : lane);
}
template <typename T>
T __shfl_up_sync(unsigned mask, T value, int by, int width = 32) {
    int lane = host::lane();
    return host::collective(mask, value, lane % width >= by ? lane - by : lane);
}
template <typename T>
T __shfl_xor_sync(unsigned mask, T value, int flip, int width = 32) {
    int lane = host::lane();
    return host::collective(mask, value, (lane ^ flip) / width > lane / width ? lane : lane ^ flip);
}

template <typename T>
T atomicAdd(T* at, std::decay_t<T> by) { return std::exchange(*at, *at + by); }
template <typename T>
T atomicMax(T* at, std::decay_t<T> to) { return std::exchange(*at, to > *at ? to : *at); }
template <typename T> T __ldg(const T* at) { return *at; }
template <typename T> T min(T a, T b) { return b < a || a != a ? b : a; }
template <typename T> T max(T a, T b) { return b > a || a != a ? b : a; }
inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline int __ffs(int x) { return __builtin_ffs(x); }
inline int __float_as_int(float x) { return host::bits<int>(x); }
inline unsigned __float_as_uint(float x) { return host::bits<unsigned>(x); }
inline float __int_as_float(int x) { return host::bits<float>(x); }
inline float __uint_as_float(unsigned x) { return host::bits<float>(x); }
inline long long __double_as_longlong(double x) { return host::bits<long long>(x); }
inline double __longlong_as_double(long long x) { return host::bits<double>(x); }
#define __expf expf
#define __logf logf
inline float __fdividef(float a, float b) { return a / b; }

// Two 16-bit lanes in a word: CUDA's SIMD and DPX intrinsics, and the PTX that scan.cu wraps.
namespace host {
template <typename T, typename F>
unsigned each_half(F f, unsigned a, unsigned b) {
    T x[2], y[2];
    memcpy(x, &a, 4), memcpy(y, &b, 4);
    T out[2] = {T(f(x[0], y[0])), T(f(x[1], y[1]))};
    memcpy(&a, out, 4);
    return a;
}
constexpr auto plus = [](auto x, auto y) { return x + y; };
constexpr auto larger = [](auto x, auto y) { return x > y ? x : y; };
}  // namespace host

inline unsigned __vadd2(unsigned a, unsigned b) { return host::each_half<short>(host::plus, a, b); }
inline unsigned __vmaxs2(unsigned a, unsigned b) {
    return host::each_half<short>(host::larger, a, b);
}
inline unsigned __vimax3_s16x2(unsigned a, unsigned b, unsigned c) {
    return __vmaxs2(__vmaxs2(a, b), c);
}
inline unsigned __viaddmax_s16x2(unsigned a, unsigned b, unsigned c) {
    return __vmaxs2(__vadd2(a, b), c);
}
inline unsigned __viaddmax_s16x2_relu(unsigned a, unsigned b, unsigned c) {
    return __vmaxs2(__viaddmax_s16x2(a, b, c), 0);
}
inline unsigned half_pack(float low, float high) {
    return host::bits<unsigned>(_Float16(low)) | host::bits<unsigned>(_Float16(high)) << 16;
}
inline float half_value(unsigned short bits) { return host::bits<_Float16>(bits); }
inline unsigned half_add(unsigned a, unsigned b) {
    return host::each_half<_Float16>(host::plus, a, b);
}
inline unsigned half_max(unsigned a, unsigned b) {
    return host::each_half<_Float16>(host::larger, a, b);
}
inline unsigned half_add_relu(unsigned a, unsigned b) { return half_max(half_add(a, b), 0); }
