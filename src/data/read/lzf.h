/* Unpacks LZF, the fast compression that h5py brings along and HDF5 itself lacks. */
#ifndef STINT_DATA_READ_LZF_H
#define STINT_DATA_READ_LZF_H

#include <stddef.h>

/* Returns how many bytes it wrote, or 0 if the input is damaged or needs more than `capacity`. */
size_t lzf_unpack(const unsigned char *packed, size_t size, unsigned char *out, size_t capacity);

#endif
