// Runs one launch of KERNEL as a program, so that a sanitizer has a process of its own.
//
// Standard input holds the shape and then the arguments, each array as its size and its bytes.
// A table of pointers is its length and then its arrays. The arrays that the kernel may write go to
// standard output.
#pragma once

#include <stdio.h>

#include "entry_library.h"

static void receive(void* destination, size_t n_bytes) {
  if (fread(destination, 1, n_bytes, stdin) != n_bytes) abort();
}

static void* receive_array(size_t& n_bytes) {
  receive(&n_bytes, 8);
  if (!n_bytes) return nullptr;
  void* const array = malloc(n_bytes);
  receive(array, n_bytes);
  return array;
}

static void* receive_table() {
  size_t length, n_bytes;
  receive(&length, 8);
  void** const table = static_cast<void**>(malloc(8 * length));
  for (size_t i = 0; i < length; ++i) table[i] = receive_array(n_bytes);
  return table;
}

int main() {
  constexpr int MAX_ARGUMENTS = 64;
  void* slots[MAX_ARGUMENTS];
  size_t sizes[MAX_ARGUMENTS] = {};
  dim3 shape[3];
  const char* const words = signature();

  receive(shape, sizeof shape);
  for (int i = 0; words[4 * i]; ++i) {
    if (words[4 * i] == 'v') {
      receive(slots + i, 8);
    } else {
      slots[i] = words[4 * i] == 't' ? receive_table() : receive_array(sizes[i]);
    }
  }
  if (const char* error = launch(shape, reinterpret_cast<const char*>(slots))) {
    fputs(error, stderr);
    return 1;
  }
  for (int i = 0; words[4 * i]; ++i) {
    if (words[4 * i] == 'w' && sizes[i]) fwrite(slots[i], 1, sizes[i], stdout);
  }
}
