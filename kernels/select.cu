// The best k columns of each row of a dense array, for any k.

__device__ inline unsigned bits_of(float x) { return __float_as_uint(x); }
__device__ inline unsigned long long bits_of(double x) { return __double_as_longlong(x); }

// Puts the better of two places first: the larger value, or else the smaller column.
template <typename T>
__device__ inline void order(int* columns, T* values, int a, int b) {
    const T x = values[a], y = values[b];
    const int i = columns[a], j = columns[b];
    if (y > x || (y == x && j < i)) {
        values[a] = y, columns[a] = j;
        values[b] = x, columns[b] = i;
    }
}

// A block's bitonic sort, in the form whose comparisons all point one way, so that places past
// `count` can be left out and need no padding.
template <typename T>
__device__ void sort_best_first(int* columns, T* values, int count) {
    for (int run = 1; run < count; run *= 2) {
        for (int gap = run; gap > 0; gap /= 2) {
            for (int pair = threadIdx.x;; pair += blockDim.x) {
                const int a = 2 * pair - (pair & (gap - 1));
                if (a >= count) break;
                const int b = a ^ (gap == run ? 2 * run - 1 : gap);
                if (b < count) order(columns, values, a, b);
            }
            __syncthreads();
        }
    }
}

// One block per row of `scores` (rows x m). Writes to `columns` and `values` (rows x k) the entries
// above `least` >= 0, best first, and then -1 and 0.
//
// An entry's key is its value's bits, which order positive numbers, followed by its column's
// complement. No two keys are equal, so a radix selection, a byte at a time, ends at a threshold
// that k entries reach, and the order in which the counters are raised leaves no trace.
template <typename T>
__global__ void __launch_bounds__(1024)
    select_top(const T* __restrict__ scores, int m, int k, T least, int* columns, T* values) {
    using Bits = decltype(bits_of(T()));
    __shared__ int counts[256];
    __shared__ int chosen_byte, still_wanted, taken;
    __shared__ bool settled;
    scores += (long long)blockIdx.x * m;
    columns += (long long)blockIdx.x * k;
    values += (long long)blockIdx.x * k;
    const int threads = blockDim.x;

    Bits high = 0, high_known = 0;  // The threshold's value, and which of its bits are found.
    unsigned low = 0, low_known = 0;  // The same for its column.
    if (threadIdx.x == 0) still_wanted = k, taken = 0;
    for (int shift = 8 * sizeof(T) + 24; shift >= 0; shift -= 8) {
        for (int byte = threadIdx.x; byte < 256; byte += threads) counts[byte] = 0;
        __syncthreads();
        // Four loads at a time, since a block that waits for each in turn is slow on long rows.
        for (int first = threadIdx.x; first < m; first += 4 * threads) {
            T x[4];
#pragma unroll
            for (int i = 0; i < 4; ++i)
                x[i] = first + i * threads < m ? scores[first + i * threads] : T(0);
#pragma unroll
            for (int i = 0; i < 4; ++i) {
                const Bits bits = bits_of(x[i]);
                const unsigned rank = ~unsigned(first + i * threads);
                const int byte = (shift >= 32 ? bits >> (shift - 32) : rank >> shift) & 255;
                if (x[i] > least && (bits & high_known) == high && (rank & low_known) == low)
                    atomicAdd(&counts[byte], 1);
            }
        }
        __syncthreads();
        if (threadIdx.x == 0) {
            int byte = 255, wanted = still_wanted;
            while (byte > 0 && counts[byte] < wanted) wanted -= counts[byte--];
            chosen_byte = byte, still_wanted = wanted, settled = counts[byte] <= wanted;
        }
        __syncthreads();
        if (shift >= 32) {
            high |= Bits(chosen_byte) << (shift - 32), high_known |= Bits(255) << (shift - 32);
        } else {
            low |= unsigned(chosen_byte) << shift, low_known |= 255u << shift;
        }
        if (settled) break;
    }

#pragma unroll 4
    for (int column = threadIdx.x; column < m; column += threads) {
        const T x = scores[column];
        const Bits bits = bits_of(x);
        if (x > least && (bits > high || (bits == high && ~unsigned(column) >= low))) {
            const int place = atomicAdd(&taken, 1);
            columns[place] = column, values[place] = x;
        }
    }
    __syncthreads();
    for (int place = taken + threadIdx.x; place < k; place += threads)
        columns[place] = -1, values[place] = 0;
    sort_best_first(columns, values, taken);
}

// One block per row. Copies the entries of `scores` (rows x m) that a CSR pattern marks.
template <typename T>
__global__ void pick_entries(const T* __restrict__ scores, int m,
                             const int* __restrict__ indptr, const int* __restrict__ columns,
                             T* __restrict__ values) {
    scores += (long long)blockIdx.x * m;
    const long long end = indptr[blockIdx.x + 1];
    for (long long at = indptr[blockIdx.x] + threadIdx.x; at < end; at += blockDim.x)
        values[at] = scores[columns[at]];
}
