// Small operations on the rows of a CSR matrix.

// One thread per row, so that a sum's order, and its rounding, depend on that row alone.
template <typename T>
__global__ void sum_rows(const int* __restrict__ indptr, const T* __restrict__ values, int rows,
                         T* __restrict__ sums) {
    const int row = blockIdx.x * blockDim.x + threadIdx.x;
    if (row >= rows) return;
    T sum = 0;
    for (int at = indptr[row]; at < indptr[row + 1]; ++at) sum += values[at];
    sums[row] = sum;
}

// One block per row, whose entries are sorted. out[row, j] = matrix[row, wanted[row, j]].
template <typename T>
__global__ void look_up(const int* __restrict__ indptr, const int* __restrict__ columns,
                        const T* __restrict__ values, const int* __restrict__ wanted, int width,
                        T* __restrict__ out) {
    const long long first = (long long)blockIdx.x * width;
    const int end = indptr[blockIdx.x + 1];
    for (int j = threadIdx.x; j < width; j += blockDim.x) {
        const int column = wanted[first + j];
        int low = indptr[blockIdx.x];
        for (int high = end; low < high;) {
            const int middle = low + (high - low) / 2;
            if (columns[middle] < column) low = middle + 1;
            else high = middle;
        }
        out[first + j] = low < end && columns[low] == column ? values[low] : T(0);
    }
}
