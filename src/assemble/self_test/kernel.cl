kernel void test(global float *out) { out[get_global_id(0)] = sin(out[0]); }
