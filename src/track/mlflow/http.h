/* HTTP requests through libcurl, which is loaded when the first client is made. A client serves one
 * thread. */
#ifndef STINT_TRACK_MLFLOW_HTTP_H
#define STINT_TRACK_MLFLOW_HTTP_H

#include "base/error.h"

#include <stdbool.h>
#include <stddef.h>

/* Any text may be NULL. All of it must outlive the client. */
struct http_options {
    const char *username; /* with the password, it wins over the rest */
    const char *password;
    const char *token;
    const char *userinfo;           /* "user:password", with %-escapes, as in a URI */
    const char *server_certificate; /* a file of those to trust, or a folder */
    const char *client_certificate;
    bool insecure;      /* the server's certificate is not checked */
    const char *header; /* one more for each request: "Name: value" */
    double timeout;     /* seconds of silence after which a request fails */

    /* Asked before a request, and at least once a second during it. Its failure is the request's.
     */
    int (*may_go_on)(const void *context, struct error *error);
    const void *context;
};

struct http_request {
    const char *method;
    const char *url;
    const char *type; /* of the body; NULL if there is none */
    const void *body;
    size_t size;
};

/* The client owns the body, until its next request. */
struct http_answer {
    long status;
    const char *body;
    size_t size;
};

struct http;

/* Fails, as bad input, in a build without libcurl. */
int http_check_built(struct error *error);

struct http *http_create(const struct http_options *options, struct error *error);
void http_destroy(struct http *http);

/* Succeeds if there is an answer, whatever its status. Follows no redirection. */
int http_send(struct http *http, const struct http_request *request, struct http_answer *answer,
              struct error *error);

#endif
