// What a project's own first header tends to hold.
#ifndef BENCH_CHECK_H
#define BENCH_CHECK_H

#include <hip/hip_runtime.h>

#include <cstdlib>
#include <iostream>

#define CHECK(call) check_status((call), __FILE__, __LINE__)

inline void check_status(hipError_t status, const char *file, int line) {
    if (status != hipSuccess) {
        std::cerr << file << ':' << line << ": " << hipGetErrorString(status) << '\n';
        std::exit(EXIT_FAILURE);
    }
}

template <typename T> class DeviceArray {
  public:
    explicit DeviceArray(size_t count) : count_(count) { CHECK(hipMalloc(&data_, count * sizeof(T))); }
    DeviceArray(const DeviceArray &) = delete;
    ~DeviceArray() { CHECK(hipFree(data_)); }
    void upload(const T *from) { CHECK(hipMemcpy(data_, from, count_ * sizeof(T), hipMemcpyHostToDevice)); }
    void download(T *to) const { CHECK(hipMemcpy(to, data_, count_ * sizeof(T), hipMemcpyDeviceToHost)); }
    T *get() const { return data_; }

  private:
    T *data_ = nullptr;
    size_t count_;
};

#endif
