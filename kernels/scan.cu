// Smith-Waterman scores of every query against every subject, two subjects to a 32-bit word.
//
// A block takes two subjects and GROUPS queries. The subjects' scores lie in shared memory, a tile
// of GROUP * COLUMNS positions at a time. A group of threads takes one query down the tile as a
// wavefront: each thread keeps COLUMNS columns in registers, one row behind its left neighbour.

constexpr int GROUP = 8;    // With 16-byte loads, eight threads meet each bank once, whatever rows.
constexpr int GROUPS = 16;  // As in align/sequence/cuda.py.
constexpr int SATURATED = 255;
constexpr int NEVER = -128;  // The score outside a subject or a query.
constexpr unsigned ALL = 0xffffffffu;

#ifdef __CUDA_ARCH__  // cuda_fp16.h may not be installed. These take sm_80.
__device__ inline unsigned half_pack(float low, float high) {
    unsigned out;
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(out) : "f"(high), "f"(low));
    return out;
}
__device__ inline float half_value(unsigned short bits) {
    float out;
    asm("cvt.f32.f16 %0, %1;" : "=f"(out) : "h"(bits));
    return out;
}
__device__ inline unsigned half_add(unsigned a, unsigned b) {
    asm("add.rn.f16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
    return a;
}
__device__ inline unsigned half_add_relu(unsigned a, unsigned b) {
    asm("fma.rn.relu.f16x2 %0, %0, %1, %2;" : "+r"(a) : "r"(0x3c003c00u), "r"(b));
    return a;
}
__device__ inline unsigned half_max(unsigned a, unsigned b) {
    asm("max.f16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
    return a;
}
#endif

// Two scores in a word: as halves, or as 16-bit integers for the DPX instructions of sm_90. Both
// are exact far past SATURATED, and a best score never falls, so overflow does no harm.
template <bool HALF>
struct Two {
    __device__ static unsigned pack(int low, int high) {
        if constexpr (HALF) return half_pack(low, high);
        else return (unsigned(low) & 0xffffu) | unsigned(high) << 16;
    }
    __device__ static int saturated(unsigned short bits) {
        if constexpr (HALF) return int(fminf(half_value(bits), SATURATED));
        else return min(int(bits), SATURATED);
    }
    __device__ static unsigned add(unsigned a, unsigned b) {
        if constexpr (HALF) return half_add(a, b);
        else return __vadd2(a, b);
    }
    __device__ static unsigned most(unsigned a, unsigned b) {
        if constexpr (HALF) return half_max(a, b);
        else return __vmaxs2(a, b);
    }
    __device__ static unsigned most(unsigned a, unsigned b, unsigned c) {
        if constexpr (HALF) return half_max(half_max(a, b), c);
        else return __vimax3_s16x2(a, b, c);
    }
    // max(a + b, c)
    __device__ static unsigned add_most(unsigned a, unsigned b, unsigned c) {
        if constexpr (HALF) return half_max(half_add(a, b), c);
        else return __viaddmax_s16x2(a, b, c);
    }
    // max(a + b, c, 0)
    __device__ static unsigned add_most_or_zero(unsigned a, unsigned b, unsigned c) {
        if constexpr (HALF) return half_max(half_add_relu(a, b), c);
        else return __viaddmax_s16x2_relu(a, b, c);
    }
};

struct __align__(16) Four {
    unsigned at[4];
};

// What a row hands from one tile to the next.
struct __align__(8) Edge {
    unsigned cell, across;
};

// Queries are taken in `query_order`, longest first, and `sorted_starts` are their offsets in that
// order. `subjects` lists those of this launch. A block has `edge_rows` rows of `edges`, if any
// subject is wider than a tile. Shared memory is (letters + 1) * GROUP * COLUMNS words.
template <int COLUMNS, bool HALF>
__global__ void __launch_bounds__(GROUP * GROUPS, 1)
    scan(const unsigned char* __restrict__ codes, const long long* __restrict__ query_starts,
         const long long* __restrict__ query_order, const long long* __restrict__ sorted_starts,
         int queries, const signed char* __restrict__ rows, int letters,
         const int* __restrict__ positions, const long long* __restrict__ starts,
         const long long* __restrict__ subjects, int count, int gap_open, int gap_extend,
         long long* edges, long long edge_rows, unsigned char* __restrict__ out, int out_width) {
    using Op = Two<HALF>;
    constexpr int TILE = GROUP * COLUMNS;
    extern __shared__ __align__(16) unsigned table[];  // [letter][four columns][thread][column]
    const int member = threadIdx.x % GROUP;
    const unsigned open = Op::pack(-gap_open - gap_extend, -gap_open - gap_extend);
    const unsigned extend = Op::pack(-gap_extend, -gap_extend);
    const int twos = (count + 1) / 2;
    const long long items = (long long)twos * ((queries + GROUPS - 1) / GROUPS);

    for (long long item = blockIdx.x; item < items; item += gridDim.x) {
        const int two = item % twos, chunk = item / twos * GROUPS;
        const long long a = subjects[2 * two], b = subjects[min(2 * two + 1, count - 1)];
        const int *of_a = positions + starts[a], *of_b = positions + starts[b];
        const int width_a = starts[a + 1] - starts[a], width_b = starts[b + 1] - starts[b];
        const int width = max(width_a, width_b);

        const int place = min(chunk + int(threadIdx.x) / GROUP, queries);
        const int leader = min(chunk + int(threadIdx.x) / 32 * (32 / GROUP), queries);
        const int height = sorted_starts[min(place + 1, queries)] - sorted_starts[place];
        const int tallest = sorted_starts[min(leader + 1, queries)] - sorted_starts[leader];
        const long long number = query_order[min(place, queries - 1)];
        const unsigned char* query = codes + query_starts[number];
        Edge* edge = reinterpret_cast<Edge*>(edges);
        if (width > TILE)
            edge += blockIdx.x * edge_rows + sorted_starts[place] - sorted_starts[chunk];

        unsigned best = 0;
        for (int first = 0; first < width; first += TILE) {
            __syncthreads();
            for (int word = threadIdx.x; word < TILE; word += GROUP * GROUPS) {
                const int j =
                    first + word / 4 % GROUP * COLUMNS + word / (4 * GROUP) * 4 + word % 4;
                const signed char* row_a = rows + (long long)(j < width_a ? of_a[j] : 0) * letters;
                const signed char* row_b = rows + (long long)(j < width_b ? of_b[j] : 0) * letters;
                for (int letter = 0; letter < letters; ++letter)
                    table[letter * TILE + word] = Op::pack(j < width_a ? row_a[letter] : NEVER,
                                                           j < width_b ? row_b[letter] : NEVER);
                table[letters * TILE + word] = Op::pack(NEVER, NEVER);
            }
            __syncthreads();

            // The rows for which this thread reads an edge, and those for which it writes one.
            const unsigned reads = member == 0 && first > 0 ? height : 0;
            const unsigned writes = member == GROUP - 1 && first + TILE < width ? height : 0;
            unsigned above[COLUMNS] = {}, down[COLUMNS] = {}, corner = 0;
            // A row's letter and edge are fetched a step early.
            int letter = member == 0 && height > 0 ? query[0] : letters;
            Edge entering = reads ? edge[0] : Edge{}, leaving = {};
#pragma unroll 2
            for (int i = -member; i < tallest + GROUP - 1 - member; ++i) {
                const Four* scores = reinterpret_cast<const Four*>(table + letter * TILE) + member;
                letter = unsigned(i + 1) < unsigned(height) ? query[i + 1] : letters;
                unsigned left = __shfl_up_sync(ALL, leaving.cell, 1, GROUP);
                unsigned across = __shfl_up_sync(ALL, leaving.across, 1, GROUP);
                if (member == 0) left = entering.cell, across = entering.across;
                entering = unsigned(i + 1) < reads ? edge[i + 1] : Edge{};

                unsigned diagonal = corner;
                corner = left;
#pragma unroll
                for (int four = 0; four < COLUMNS / 4; ++four) {
                    const Four score = scores[four * GROUP];
                    unsigned cell[4];
#pragma unroll
                    for (int k = 0; k < 4; ++k) {  // As `_cell` in align/sequence/scanning.py.
                        const int c = 4 * four + k;
                        cell[k] = Op::add_most_or_zero(diagonal, score.at[k], down[c]);
                        const unsigned opened = Op::add(cell[k], open);
                        diagonal = above[c];
                        above[c] = Op::most(cell[k], across);
                        down[c] = Op::add_most(down[c], extend, opened);
                        across = Op::add_most(across, extend, opened);
                    }
                    best = Op::most(Op::most(best, cell[0], cell[1]), cell[2], cell[3]);
                }
                leaving = {above[COLUMNS - 1], across};
                if (unsigned(i) < writes) edge[i] = leaving;
            }
        }
        for (int distance = GROUP / 2; distance > 0; distance /= 2)
            best = Op::most(best, __shfl_xor_sync(ALL, best, distance));
        if (member == 0 && place < queries) {
            out[number * out_width + a] = Op::saturated(best & 0xffffu);
            out[number * out_width + b] = Op::saturated(best >> 16);
        }
    }
}
