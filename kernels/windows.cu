// Sliding sums. runtime/windows/ says what they are.

template <typename T>
__global__ void window_sums(const T* __restrict__ values, long long count, int first, int width,
                            T* __restrict__ sums) {
    const long long place = (long long)blockIdx.x * blockDim.x + threadIdx.x;
    if (place >= count) return;
    int sum = 0;
    for (long long at = place + first; at < place + first + width; ++at)
        sum += values[at < 0 ? at + count : at < count ? at : at - count];
    sums[place] = T(sum);
}
