#ifndef PGRT_EXAMPLES_SSE_PAGE_H_
#define PGRT_EXAMPLES_SSE_PAGE_H_

#include <event2/http.h>

/* An evhttp callback that serves the page's files, and 404 for any other path.
 * `context` points to the name of their folder, which may be NULL. */
void page_serve(struct evhttp_request* request, void* context);

#endif /* PGRT_EXAMPLES_SSE_PAGE_H_ */
