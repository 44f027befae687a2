#ifndef PGRT_EXPORT_H_
#define PGRT_EXPORT_H_

/* Marks what the shared library exports. Everything else is hidden. */
#if defined(__GNUC__)
#define PGRT_EXPORT __attribute__((visibility("default")))
#else
#define PGRT_EXPORT
#endif

#endif /* PGRT_EXPORT_H_ */
