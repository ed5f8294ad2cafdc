// Preloaded into adbd, which would otherwise listen on every interface and on vsock.
// A network namespace does not contain vsock.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <netinet/in.h>
#include <sys/socket.h>

int socket(int domain, int type, int protocol) {
  int (*real_socket)(int, int, int) = dlsym(RTLD_NEXT, "socket");
  if (domain == AF_UNIX) return real_socket(domain, type, protocol);
  if (domain == AF_INET || domain == AF_INET6) return real_socket(AF_INET, type, protocol);
  errno = EAFNOSUPPORT;
  return -1;
}

int bind(int descriptor, __CONST_SOCKADDR_ARG requested, socklen_t length) {
  int (*real_bind)(int, const void*, socklen_t) = dlsym(RTLD_NEXT, "bind");
  if (requested.__sockaddr__->sa_family == AF_UNIX) return real_bind(descriptor, requested.__sockaddr__, length);
  // The port is at the same place in an IPv4 and an IPv6 address.
  struct sockaddr_in loopback = {.sin_family = AF_INET, .sin_port = requested.__sockaddr_in__->sin_port};
  loopback.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
  return real_bind(descriptor, &loopback, sizeof loopback);
}
