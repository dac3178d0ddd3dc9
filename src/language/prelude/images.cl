/* Images over ordinary memory, for every compiler. image_layout.h comes before this.
 *
 * Coordinates are scalars here, so that summaries can follow them. The functions have no lines of
 * their own, so a fault names the line of the call. */
#define __OFFLOAD_INLINE                                                                           \
  __OFFLOAD_STATIC inline                                                                          \
      __attribute__((__overloadable__, __unused__, __always_inline__, __nodebug__))

typedef uint __offload_sampler_t;

/* The layers of an array of images are its last axis. */
typedef struct {
  __global uchar *__data;
  int __width, __height, __depth, __format;
} __offload_pixels;

/* Makes an image of a kernel's two parameters. It expands where `w` or `s0` may be a macro. */
#define __OFFLOAD_JOIN(type, name)                                                                 \
  type name = {{(__global uchar *)__offload_##type##_##name, __offload_shape_##name[0],            \
                __offload_shape_##name[1], __offload_shape_##name[2], __offload_shape_##name[3]}};

#define __OFFLOAD_CHANNELS(p) ((p).__format & 7)
#define __OFFLOAD_BYTES(p) ((p).__format >> 3 & 7)

/* ---- One pixel, as the bits of its channels ---- */

__OFFLOAD_INLINE bool __offload_holds(__offload_pixels __p, int __x, int __y, int __z) {
  return (uint)__x < (uint)__p.__width && (uint)__y < (uint)__p.__height &&
         (uint)__z < (uint)__p.__depth;
}

/* Where there are checks, an access outside the image is one before its array, which they refuse.
 * Elsewhere it is not made. */
#ifdef __OFFLOAD_CHECKED
#define __OFFLOAD_STRAY(access) access
#else
#define __OFFLOAD_STRAY(access)
#endif

#define __OFFLOAD_LOAD(T)                                                                          \
  if (__channels == 4) return convert_uint4(((__global T##4 *)__p.__data)[__index]);               \
  __bits.x = ((__global T *)__p.__data)[__index * __channels];                                     \
  if (__channels > 1) __bits.y = ((__global T *)__p.__data)[__index * __channels + 1];             \
  if (__channels > 2) __bits.z = ((__global T *)__p.__data)[__index * __channels + 2];

__OFFLOAD_INLINE uint4 __offload_load(__offload_pixels __p, int __x, int __y, int __z) {
  int __index = (__z * __p.__height + __y) * __p.__width + __x;
  int __channels = __OFFLOAD_CHANNELS(__p);
  uint4 __bits = 0;
  if (__OFFLOAD_BYTES(__p) == 4) {
    __OFFLOAD_LOAD(uint)
  } else if (__OFFLOAD_BYTES(__p) == 2) {
    __OFFLOAD_LOAD(ushort)
  } else {
    __OFFLOAD_LOAD(uchar)
  }
  return __bits;
}

#define __OFFLOAD_STORE(T)                                                                         \
  if (__channels == 4) {                                                                           \
    ((__global T##4 *)__p.__data)[__index] = convert_##T##4(__bits);                               \
    return;                                                                                        \
  }                                                                                                \
  ((__global T *)__p.__data)[__index * __channels] = (T)__bits.x;                                  \
  if (__channels > 1) ((__global T *)__p.__data)[__index * __channels + 1] = (T)__bits.y;          \
  if (__channels > 2) ((__global T *)__p.__data)[__index * __channels + 2] = (T)__bits.z;

__OFFLOAD_INLINE void __offload_store(__offload_pixels __p, int __x, int __y, int __z,
                                      uint4 __bits) {
  if (!__offload_holds(__p, __x, __y, __z)) {
    __OFFLOAD_STRAY(__p.__data[-1] = 0;)
    return;
  }
  int __index = (__z * __p.__height + __y) * __p.__width + __x;
  int __channels = __OFFLOAD_CHANNELS(__p);
  if (__OFFLOAD_BYTES(__p) == 4) {
    __OFFLOAD_STORE(uint)
  } else if (__OFFLOAD_BYTES(__p) == 2) {
    __OFFLOAD_STORE(ushort)
  } else {
    __OFFLOAD_STORE(uchar)
  }
}

/* ---- Conversions. An image without a fourth channel reads as opaque. ---- */

/* The largest value of an integer channel. */
__OFFLOAD_INLINE uint __offload_most(__offload_pixels __p) {
  return ~0U >> (32 - 8 * __OFFLOAD_BYTES(__p) + (__p.__format & OFFLOAD_IMAGE_SIGNED ? 1 : 0));
}

__OFFLOAD_INLINE int4 __offload_extend(__offload_pixels __p, uint4 __bits) {
  int __spare = 32 - 8 * __OFFLOAD_BYTES(__p);
  return __p.__format & OFFLOAD_IMAGE_SIGNED ? as_int4(__bits << __spare) >> __spare
                                             : as_int4(__bits);
}

__OFFLOAD_INLINE float4 __offload_decode_f(__offload_pixels __p, uint4 __bits) {
  float4 __value = as_float4(__bits);
  if (!(__p.__format & OFFLOAD_IMAGE_REAL)) {
    bool __wide = __OFFLOAD_BYTES(__p) == 4, __has_sign = __p.__format & OFFLOAD_IMAGE_SIGNED;
    __value = __wide && !__has_sign ? convert_float4(__bits)
                                    : convert_float4(__offload_extend(__p, __bits));
    if (!__wide) __value *= 1.0f / (float)__offload_most(__p);
    if (!__wide && __has_sign) __value = fmax(__value, -1.0f);
  } else if (__OFFLOAD_BYTES(__p) == 2) {
    ushort4 __halves = convert_ushort4(__bits);
    __value = vload_half4(0, (const __private half *)&__halves);
  }
  if (__OFFLOAD_CHANNELS(__p) < 4) __value.w = 1.0f;
  return __value;
}

__OFFLOAD_INLINE int4 __offload_decode_i(__offload_pixels __p, uint4 __bits) {
  if (__p.__format & OFFLOAD_IMAGE_REAL) return convert_int4_sat(__offload_decode_f(__p, __bits));
  int4 __value = __offload_extend(__p, __bits);
  if (__OFFLOAD_CHANNELS(__p) < 4) __value.w = 1;
  return __value;
}

__OFFLOAD_INLINE uint4 __offload_decode_ui(__offload_pixels __p, uint4 __bits) {
  if (__p.__format & OFFLOAD_IMAGE_REAL) return convert_uint4_sat(__offload_decode_f(__p, __bits));
  return as_uint4(__offload_decode_i(__p, __bits));
}

__OFFLOAD_INLINE uint4 __offload_encode(__offload_pixels __p, float4 __value) {
  bool __wide = __OFFLOAD_BYTES(__p) == 4, __has_sign = __p.__format & OFFLOAD_IMAGE_SIGNED;
  if (__p.__format & OFFLOAD_IMAGE_REAL) {
    if (__wide) return as_uint4(__value);
    ushort4 __halves;
    vstore_half4_rte(__value, 0, (__private half *)&__halves);
    return convert_uint4(__halves);
  }
  if (__wide)
    return __has_sign ? as_uint4(convert_int4_sat_rte(__value)) : convert_uint4_sat_rte(__value);
  int __most = (int)__offload_most(__p);
  return as_uint4(
      clamp(convert_int4_sat_rte(__value * (float)__most), __has_sign ? ~__most : 0, __most));
}

__OFFLOAD_INLINE uint4 __offload_encode(__offload_pixels __p, uint4 __value) {
  if (__p.__format & OFFLOAD_IMAGE_REAL) return __offload_encode(__p, convert_float4(__value));
  return min(__value, __offload_most(__p));
}

__OFFLOAD_INLINE uint4 __offload_encode(__offload_pixels __p, int4 __value) {
  if (__p.__format & OFFLOAD_IMAGE_REAL) return __offload_encode(__p, convert_float4(__value));
  if (!(__p.__format & OFFLOAD_IMAGE_SIGNED))
    return __offload_encode(__p, as_uint4(max(__value, 0)));
  int __most = (int)__offload_most(__p);
  return as_uint4(clamp(__value, ~__most, __most));
}

/* ---- Addressing. Only the first `axes` are sampled. ---- */

/* Brings an index inside, unless the mode has a border or none. It is less than a period away. */
__OFFLOAD_INLINE int __offload_address(uint __mode, int __i, int __size) {
  if (__mode == OFFLOAD_SAMPLER_NONE || __mode == OFFLOAD_SAMPLER_CLAMP) return __i;
  if (__mode == OFFLOAD_SAMPLER_REPEAT)
    __i = (int)((uint)__i + (uint)(__i < 0 ? __size : __i >= __size ? -__size : 0));
  return clamp(__i, 0, __size - 1);
}

__OFFLOAD_INLINE uint4 __offload_fetch(__offload_pixels __p, int __axes, uint __mode, int __x,
                                       int __y, int __z) {
  __x = __offload_address(__mode, __x, __p.__width);
  if (__axes > 1) __y = __offload_address(__mode, __y, __p.__height);
  if (__axes > 2) __z = __offload_address(__mode, __z, __p.__depth);
  if ((__mode == OFFLOAD_SAMPLER_NONE || __mode == OFFLOAD_SAMPLER_CLAMP) &&
      !__offload_holds(__p, __x, __y, __z)) {
    __OFFLOAD_STRAY(if (__mode == OFFLOAD_SAMPLER_NONE) return __p.__data[-1];)
    return 0;
  }
  return __offload_load(__p, __x, __y, __z);
}

/* These give a coordinate in pixels, and in the first period of a mode that repeats. */
__OFFLOAD_INLINE int __offload_reduce(uint __sampler, int __i, int __size) {
  uint __mode = __sampler & OFFLOAD_SAMPLER_ADDRESSES;
  if (__mode == OFFLOAD_SAMPLER_REPEAT) return __i % __size;
  if (__mode != OFFLOAD_SAMPLER_MIRRORED_REPEAT) return __i;
  uint __period = 2 * (uint)__size, __phase = (uint)(__i < 0 ? ~__i : __i) % __period;
  return (int)min(__phase, __period - 1 - __phase);
}

__OFFLOAD_INLINE float __offload_reduce(uint __sampler, float __s, int __size) {
  uint __mode = __sampler & OFFLOAD_SAMPLER_ADDRESSES;
  bool __normalized = __sampler & OFFLOAD_SAMPLER_NORMALIZED;
  float __period = __normalized ? 1.0f : (float)__size;
  if (__mode == OFFLOAD_SAMPLER_REPEAT) __s -= __period * floor(__s / __period);
  if (__mode == OFFLOAD_SAMPLER_MIRRORED_REPEAT)
    __s = fabs(__s - 2.0f * __period * rint(0.5f * __s / __period));
  return __normalized ? __s * (float)__size : __s;
}

/* The pixel that a coordinate lies in. A NaN lies before the image. */
__OFFLOAD_INLINE int __offload_pixel(int __i) { return __i; }
__OFFLOAD_INLINE int __offload_pixel(float __u) {
  return convert_int(__u >= -2.0f ? __u < 0x1.fffffep30f ? floor(__u) : 0x1.fffffep30f : -2.0f);
}

__OFFLOAD_INLINE int __offload_layer(int __i, int __count) { return clamp(__i, 0, __count - 1); }
__OFFLOAD_INLINE int __offload_layer(float __s, int __count) {
  return __offload_layer(__offload_pixel(rint(__s)), __count);
}

/* ---- Filters. `layer` stands for the axis after those that are sampled. ---- */

#define __OFFLOAD_NEAREST(C)                                                                       \
  __OFFLOAD_INLINE uint4 __offload_nearest(__offload_pixels __p, int __axes, uint __sampler,       \
                                           C __x, C __y, C __z, int __layer) {                     \
    int __i = __offload_pixel(__offload_reduce(__sampler, __x, __p.__width));                      \
    int __j =                                                                                      \
        __axes > 1 ? __offload_pixel(__offload_reduce(__sampler, __y, __p.__height)) : __layer;    \
    int __k = __axes > 2   ? __offload_pixel(__offload_reduce(__sampler, __z, __p.__depth))        \
              : __axes > 1 ? __layer                                                               \
                           : 0;                                                                    \
    return __offload_fetch(__p, __axes, __sampler & OFFLOAD_SAMPLER_ADDRESSES, __i, __j, __k);     \
  }
__OFFLOAD_NEAREST(int)
__OFFLOAD_NEAREST(float)

/* A whole coordinate names one pixel, whatever the filter. */
__OFFLOAD_INLINE float4 __offload_filter(__offload_pixels __p, int __axes, uint __sampler, int __x,
                                         int __y, int __z, int __layer) {
  return __offload_decode_f(__p, __offload_nearest(__p, __axes, __sampler, __x, __y, __z, __layer));
}

/* With no addressing mode, a coordinate inside the image may still have a neighbour outside. */
__OFFLOAD_INLINE float4 __offload_filter(__offload_pixels __p, int __axes, uint __sampler,
                                         float __x, float __y, float __z, int __layer) {
  if (!(__sampler & OFFLOAD_SAMPLER_LINEAR))
    return __offload_decode_f(__p,
                              __offload_nearest(__p, __axes, __sampler, __x, __y, __z, __layer));
  uint __mode = __sampler & OFFLOAD_SAMPLER_ADDRESSES;
  if (__mode == OFFLOAD_SAMPLER_NONE) __mode = OFFLOAD_SAMPLER_CLAMP_TO_EDGE;
  __x = __offload_reduce(__sampler, __x, __p.__width) - 0.5f;
  __y = __axes > 1 ? __offload_reduce(__sampler, __y, __p.__height) - 0.5f : 0.0f;
  __z = __axes > 2 ? __offload_reduce(__sampler, __z, __p.__depth) - 0.5f : 0.0f;
  uint __i = (uint)__offload_pixel(__x);
  uint __j = (uint)(__axes > 1 ? __offload_pixel(__y) : __layer);
  uint __k = (uint)(__axes > 2 ? __offload_pixel(__z) : __axes > 1 ? __layer : 0);
  float __a = __x - floor(__x), __b = __y - floor(__y), __c = __z - floor(__z);
  float4 __sum = 0.0f;
#pragma unroll
  for (uint __corner = 0; __corner < 1U << __axes; __corner++) {
    uint __di = __corner & 1, __dj = __corner >> 1 & 1, __dk = __corner >> 2;
    uint4 __bits = __offload_fetch(__p, __axes, __mode, (int)(__i + __di), (int)(__j + __dj),
                                   (int)(__k + __dk));
    __sum += (__di ? __a : 1.0f - __a) * (__dj ? __b : 1.0f - __b) * (__dk ? __c : 1.0f - __c) *
             __offload_decode_f(__p, __bits);
  }
  if (__OFFLOAD_CHANNELS(__p) < 4) __sum.w = 1.0f;
  return __sum;
}

/* ---- The built-ins of one type of image ---- */

#define __OFFLOAD_READS(I, axes, C, x, y, z, layer)                                                \
  __OFFLOAD_INLINE float4 __offload_read_imagef(I __i, uint __sampler, C __at) {                   \
    return __offload_filter(__i.__p, axes, __sampler, x, y, z, layer);                             \
  }                                                                                                \
  __OFFLOAD_INLINE int4 __offload_read_imagei(I __i, uint __sampler, C __at) {                     \
    return __offload_decode_i(__i.__p,                                                             \
                              __offload_nearest(__i.__p, axes, __sampler, x, y, z, layer));        \
  }                                                                                                \
  __OFFLOAD_INLINE uint4 __offload_read_imageui(I __i, uint __sampler, C __at) {                   \
    return __offload_decode_ui(__i.__p,                                                            \
                               __offload_nearest(__i.__p, axes, __sampler, x, y, z, layer));       \
  }

#define __OFFLOAD_TRANSFERS(I, C, suffix, T, x, y, z)                                              \
  __OFFLOAD_INLINE T __offload_read_image##suffix(I __i, C __at) {                                 \
    return __offload_read_image##suffix(__i, OFFLOAD_SAMPLER_NONE, __at);                          \
  }                                                                                                \
  __OFFLOAD_INLINE void __offload_write_image##suffix(I __i, C __at, T __value) {                  \
    __offload_store(__i.__p, x, y, z, __offload_encode(__i.__p, __value));                         \
  }

/* The coordinates are intN or floatN, and the last four arguments take `__at` apart. */
#define __OFFLOAD_IMAGE(I, axes, N, x, y, z, layer)                                                \
  typedef struct {                                                                                 \
    __offload_pixels __p;                                                                          \
  } I;                                                                                             \
  __OFFLOAD_READS(I, axes, int##N, x, y, z, layer)                                                 \
  __OFFLOAD_READS(I, axes, float##N, x, y, z, layer)                                               \
  __OFFLOAD_WHOLE(I, int##N, x, axes > 1 ? y : layer, axes > 2 ? z : axes > 1 ? layer : 0)         \
  __OFFLOAD_INLINE int __offload_get_image_width(I __i) { return __i.__p.__width; }                \
  __OFFLOAD_INLINE int __offload_get_image_channel_order(I __i) {                                  \
    return __offload_channel_order(__i.__p);                                                       \
  }                                                                                                \
  __OFFLOAD_INLINE int __offload_get_image_channel_data_type(I __i) {                              \
    return __offload_channel_type(__i.__p);                                                        \
  }

#define __OFFLOAD_WHOLE(I, C, x, y, z)                                                             \
  __OFFLOAD_TRANSFERS(I, C, f, float4, x, y, z)                                                    \
  __OFFLOAD_TRANSFERS(I, C, i, int4, x, y, z)                                                      \
  __OFFLOAD_TRANSFERS(I, C, ui, uint4, x, y, z)

#define __OFFLOAD_QUERY(I, T, name, answer)                                                        \
  __OFFLOAD_INLINE T __offload_get_image_##name(I __i) { return (T)answer; }

#define __OFFLOAD_PLANE(I)                                                                         \
  __OFFLOAD_QUERY(I, int, height, __i.__p.__height)                                                \
  __OFFLOAD_QUERY(I, int2, dim, (__i.__p.__width, __i.__p.__height))

__OFFLOAD_INLINE int __offload_channel_order(__offload_pixels __p) {
  int __channels = __OFFLOAD_CHANNELS(__p);
  return __channels == 1 ? CLK_R : __channels == 2 ? CLK_RG : __channels == 3 ? CLK_RGB : CLK_RGBA;
}

__OFFLOAD_INLINE int __offload_channel_type(__offload_pixels __p) {
  int __bytes = __OFFLOAD_BYTES(__p);
  if (__p.__format & OFFLOAD_IMAGE_REAL) return __bytes == 4 ? CLK_FLOAT : CLK_HALF_FLOAT;
  if (__p.__format & OFFLOAD_IMAGE_SIGNED)
    return __bytes == 4 ? CLK_SIGNED_INT32 : __bytes == 2 ? CLK_SNORM_INT16 : CLK_SNORM_INT8;
  return __bytes == 4 ? CLK_UNSIGNED_INT32 : __bytes == 2 ? CLK_UNORM_INT16 : CLK_UNORM_INT8;
}

/* Only the types that the source names are defined, as that saves parsing the others. */
#ifdef __offload_has_image1d_t
__OFFLOAD_IMAGE(__offload_image1d_t, 1, , __at, __at, __at, 0)
#endif
#ifdef __offload_has_image1d_buffer_t
__OFFLOAD_IMAGE(__offload_image1d_buffer_t, 1, , __at, __at, __at, 0)
#endif
#ifdef __offload_has_image1d_array_t
__OFFLOAD_IMAGE(__offload_image1d_array_t, 1, 2, __at.x, __at.x, __at.x,
                __offload_layer(__at.y, __i.__p.__height))
__OFFLOAD_QUERY(__offload_image1d_array_t, size_t, array_size, __i.__p.__height)
#endif
#ifdef __offload_has_image2d_t
__OFFLOAD_IMAGE(__offload_image2d_t, 2, 2, __at.x, __at.y, __at.x, 0)
__OFFLOAD_PLANE(__offload_image2d_t)
#endif
#ifdef __offload_has_image2d_array_t
__OFFLOAD_IMAGE(__offload_image2d_array_t, 2, 4, __at.x, __at.y, __at.x,
                __offload_layer(__at.z, __i.__p.__depth))
__OFFLOAD_PLANE(__offload_image2d_array_t)
__OFFLOAD_QUERY(__offload_image2d_array_t, size_t, array_size, __i.__p.__depth)
#endif
#ifdef __offload_has_image3d_t
__OFFLOAD_IMAGE(__offload_image3d_t, 3, 4, __at.x, __at.y, __at.z, 0)
__OFFLOAD_QUERY(__offload_image3d_t, int, height, __i.__p.__height)
__OFFLOAD_QUERY(__offload_image3d_t, int, depth, __i.__p.__depth)
__OFFLOAD_QUERY(__offload_image3d_t, int4, dim,
                (__i.__p.__width, __i.__p.__height, __i.__p.__depth, 0))
#endif

/* NVIDIA's driver refuses a variadic macro in the older versions. */
#if __OPENCL_C_VERSION__ >= 120 || defined(__offload_has_read_imageh)
#define __offload_read_imageh(...) convert_half4(__offload_read_imagef(__VA_ARGS__))
#endif
#define __offload_write_imageh(image, at, value)                                                   \
  __offload_write_imagef(image, at, convert_float4(value))
