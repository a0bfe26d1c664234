// Exports KERNEL to ctypes. Each argument travels in a slot of eight bytes.
#pragma once

#include <type_traits>
#include <utility>

namespace entry {

static const char* slots;

// Writes 'v' (a value), 'r' (a pointer to const), 'w' (another pointer) or 't' (a table of pointers
// to const), and then the name of a NumPy dtype.
template <typename Parameter>
char* describe(char* word) {
  using Pointee = std::remove_pointer_t<Parameter>;
  using T = std::remove_const_t<std::remove_pointer_t<Pointee>>;
  *word++ = !std::is_pointer_v<Parameter> ? 'v'
            : std::is_pointer_v<Pointee>  ? 't'
            : std::is_const_v<Pointee>    ? 'r'
                                          : 'w';
  *word++ = std::is_same_v<T, bool>       ? 'b'
            : std::is_floating_point_v<T> ? 'f'
            : std::is_signed_v<T>         ? 'i'
                                          : 'u';
  *word++ = '0' + sizeof(T);
  *word++ = ' ';
  return word;
}

template <typename... Parameters>
const char* describe_all(void (*)(Parameters...)) {
  static char text[4 * sizeof...(Parameters) + 1];
  char* end = text;
  ((end = describe<Parameters>(end)), ...);
  return text;
}

template <typename... Parameters, size_t... I>
void call(void (*)(Parameters...), std::index_sequence<I...>) {
  KERNEL(*reinterpret_cast<const Parameters*>(slots + 8 * I)...);
}

template <typename... Parameters>
void call(void (*kernel)(Parameters...)) {
  call(kernel, std::index_sequence_for<Parameters...>());
}

}  // namespace entry

#define EXPORTED extern "C" __attribute__((visibility("default")))

EXPORTED const char* signature() { return entry::describe_all(KERNEL); }

EXPORTED const char* launch(const dim3* shape, const char* slots) {
  entry::slots = slots;
  return fibers::run_grid(shape, [] { entry::call(KERNEL); });
}
