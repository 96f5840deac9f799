# A HIP and OpenCL toolchain for one kind of GPU. Add gpushim's repository first, as docs/spack.md shows.
spack:
  specs:
  - gpushim-profile amdgpu_target=gfx90a
  concretizer:
    unify: true
