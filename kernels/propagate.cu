// The steps of a solver on panels: row-major arrays of nodes x queries.
//
// All the panels of a program are stacked in one array, `width` queries wide.

constexpr int SLOTS = 32;     // Rows, or parts of long rows, in a block.
constexpr int MAX_LANES = 8;  // Threads along a row: eight 16-byte loads make one cache line.

template <typename T, int N>
struct __align__(16) Vector {
    T at[N];
};

// The queries that one thread handles.
template <typename T>
using Pack = Vector<T, 16 / sizeof(T)>;

// Spelled as fma, so that the rounding is not left to the compiler.
template <typename T, int N>
__device__ inline void accumulate(Vector<T, N>& sum, T weight, const Vector<T, N>& x) {
#pragma unroll
    for (int i = 0; i < N; ++i) sum.at[i] = fma(weight, x.at[i], sum.at[i]);
}

template <typename T, int N>
__device__ inline bool is_zero(const Vector<T, N>& x) {
    bool zero = true;
#pragma unroll
    for (int i = 0; i < N; ++i) zero &= x.at[i] == 0;
    return zero;
}

// The pack that lies `rows` rows below another. A pitch in bytes makes this one instruction.
template <typename P>
__device__ inline P* below(P* pack, int rows, int pitch) {
    return (P*)((char*)pack + (long long)rows * pitch);
}

// Lists of (row, weight) are read in aligned fours, so that the loads of four rows overlap. Their
// arrays must run eight entries past the last.
template <typename T>
__device__ inline Vector<T, 4> four(const T* values, int first) {
    return *reinterpret_cast<const Vector<T, 4>*>(values + first);
}

// sum += weight * that row of `source`, for entries [begin, end) of a list, in order. A thread
// takes a pack from each of LINES cache lines, which share the cost of reading the list. `next` is
// the four that holds entry `begin`, loaded early.
template <typename T, int LINES>
__device__ inline void gather(Pack<T> (&sum)[LINES], const int* rows, const T* weights, int begin,
                              int end, Vector<int, 4> next, const Pack<T>* source, int pitch) {
    if (begin == end) return;
#pragma unroll 1
    for (int first = begin & ~3; first < end; first += 4) {
        const Pack<T>* from[4];
        Pack<T> x[4][LINES] = {};
#pragma unroll
        for (int i = 0; i < 4; ++i) from[i] = below(source, next.at[i], pitch);
#pragma unroll
        for (int i = 0; i < 4; ++i)
            if (unsigned(first + i - begin) < unsigned(end - begin))
                for (int line = 0; line < LINES; ++line) x[i][line] = from[i][line * MAX_LANES];
        const Vector<T, 4> weight = four(weights, first);
        next = four(rows, first + 4);
#pragma unroll
        for (int i = 0; i < 4; ++i)
            for (int line = 0; line < LINES; ++line)
                accumulate(sum[line], weight.at[i], x[i][line]);
    }
}

// That row of `target` += weight * value, for entries [begin, end) of a list of distinct rows.
template <typename T>
__device__ inline void spread(const Pack<T>& value, const int* rows, const T* weights, int begin,
                              int end, Pack<T>* target, int pitch) {
#pragma unroll 1
    for (int first = begin & ~3; first < end; first += 4) {
        const Vector<int, 4> row = four(rows, first);
        const Vector<T, 4> weight = four(weights, first);
        Pack<T> x[4] = {};
#pragma unroll
        for (int i = 0; i < 4; ++i)
            if (first + i >= begin && first + i < end) x[i] = *below(target, row.at[i], pitch);
#pragma unroll
        for (int i = 0; i < 4; ++i) {
            accumulate(x[i], weight.at[i], value);
            if (first + i >= begin && first + i < end) *below(target, row.at[i], pitch) = x[i];
        }
    }
}

// out = scale * matrix @ source + the sum of weight * panel over terms [adds, spreads), and then
// panel += weight * out for terms [spreads, end). `out` and `term_rows` are the rows of `panels`
// at which panels start, and `pitch` is a row's size in bytes.
//
// A block is (lanes, SLOTS), and the grid (slots / SLOTS, packs / lanes / LINES), so the device
// sweeps one narrow strip of the panels at a time, which stays in its cache. A slot is
// (row, begin, end, parts). A long row takes `parts` neighbouring slots of one block, of which the
// first adds up the others; theirs, like unused slots, have parts = 0. Such rows fill the first
// `split_blocks` blocks.
template <typename T, int LINES>
__global__ void __launch_bounds__(SLOTS * MAX_LANES, sizeof(T) == 4 ? 4 : 3)
    step(const int* __restrict__ slots, int split_blocks, const int* __restrict__ columns,
         const T* __restrict__ weights, T scale, const T* __restrict__ source, T* panels, int pitch,
         int out, const int* __restrict__ term_rows, const T* __restrict__ term_weights, int adds,
         int spreads, int end) {
    __shared__ Pack<T> partial[LINES][SLOTS][MAX_LANES];
    const int4 slot = reinterpret_cast<const int4*>(slots)[blockIdx.x * SLOTS + threadIdx.y];
    const Vector<int, 4> terms = four(term_rows, adds & ~3);
    const int row = slot.x, parts = slot.w;
    const int lane = blockIdx.y * blockDim.x * LINES + threadIdx.x;

    Pack<T> product[LINES] = {}, sum[LINES] = {};
    gather(product, columns, weights, slot.y, slot.z, four(columns, slot.y & ~3),
           (const Pack<T>*)source + lane, pitch);
    if (blockIdx.x < split_blocks) {
        for (int line = 0; line < LINES; ++line)
            partial[line][threadIdx.y][threadIdx.x] = product[line];
        __syncthreads();
#pragma unroll 1
        for (int part = 1; part < parts; ++part)
            for (int line = 0; line < LINES; ++line)
                accumulate(product[line], T(1), partial[line][threadIdx.y + part][threadIdx.x]);
    }
    if (parts == 0) return;

    Pack<T>* here = below((Pack<T>*)panels + lane, row, pitch);
    for (int line = 0; line < LINES; ++line) accumulate(sum[line], scale, product[line]);
    gather(sum, term_rows, term_weights, adds, spreads, terms, here, pitch);
    for (int line = 0; line < LINES; ++line) below(here, out, pitch)[line * MAX_LANES] = sum[line];
    // A query reaches few of the nodes of a sparse graph, so this test saves much of the traffic.
#pragma unroll
    for (int line = 0; line < LINES; ++line)
        if (spreads < end && !is_zero(sum[line]))
            spread(sum[line], term_rows, term_weights, spreads, end, here + line * MAX_LANES, pitch);
}

// One block per query. Writes a CSR row of start values down that query's column of `panel`.
template <typename T>
__global__ void scatter_starts(const int* __restrict__ indptr, const int* __restrict__ nodes,
                               const T* __restrict__ values, const int* __restrict__ node_rows,
                               T* __restrict__ panel, int width) {
    const long long end = indptr[blockIdx.x + 1];
    for (long long at = indptr[blockIdx.x] + threadIdx.x; at < end; at += blockDim.x)
        panel[(long long)node_rows[nodes[at]] * width + blockIdx.x] = values[at];
}

// scores[query, node] = panel[node_rows[node], query], through 32 x 32 tiles so that reads and
// writes are both coalesced. A block is (32, any height).
template <typename T>
__global__ void transpose_result(const T* __restrict__ panel, int width,
                                 const int* __restrict__ node_rows, int m, int queries,
                                 T* __restrict__ scores) {
    __shared__ T tile[32][33];
    const int first_node = blockIdx.x * 32, first_query = blockIdx.y * 32;
    const int x = threadIdx.x;
    for (int y = threadIdx.y; y < 32; y += blockDim.y)
        if (first_node + y < m && first_query + x < queries)
            tile[y][x] = panel[(long long)node_rows[first_node + y] * width + first_query + x];
    __syncthreads();
    // Adding zero turns -0 into 0: a skipped spread lets a zero's sign depend on other queries.
    for (int y = threadIdx.y; y < 32; y += blockDim.y)
        if (first_node + x < m && first_query + y < queries)
            scores[(long long)(first_query + y) * m + first_node + x] = tile[x][y] + T(0);
}
