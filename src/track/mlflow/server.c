#include "track/mlflow/server.h"

#include "base/secret.h"
#include "base/text.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

#define URI_VARIABLE "MLFLOW_TRACKING_URI"

const char *mlflow_variable(const char *name)
{
    const char *value = getenv(name);

    return value && value[0] ? value : NULL;
}

static size_t scheme_length(const char *uri)
{
    return strncasecmp(uri, "http://", 7) == 0 ? 7 : strncasecmp(uri, "https://", 8) == 0 ? 8 : 0;
}

/* Messages leave the URI out, for what it might hold. */
static int check_uri(const char *uri, const char *source, struct error *error)
{
    const char *at = strrchr(uri, '@');
    const char *host = at ? at + 1 : uri + scheme_length(uri);
    bool is_plain = scheme_length(uri) > 0 && host[0] && host[0] != '/';

    for (const char *letter = host; *letter; letter++)
        is_plain &= *letter > ' ' && *letter <= '~' && !strchr("?#", *letter);
    if (!is_plain)
        return error_input(error,
                           "%s is not of the form http[s]://host[:port][/path]; stint sends to a "
                           "server, such as 'mlflow server' starts, and not to files or a database",
                           source);
    return http_check_built(error);
}

bool mlflow_is_allowed(const struct config *config)
{
    return config_is_auto(config, "track.mlflow") || config_flag(config, "track.mlflow");
}

int mlflow_server_check(const struct config *config, struct error *error)
{
    const char *uri = config_text(config, "mlflow.uri");

    if (uri && strchr(uri, '@'))
        return error_input(error, "mlflow.uri holds credentials, which would be stored with the "
                                  "run; put them in MLFLOW_TRACKING_USERNAME and "
                                  "MLFLOW_TRACKING_PASSWORD, or the whole URI in " URI_VARIABLE);
    if (uri)
        return check_uri(uri, "mlflow.uri", error);
    if (!config_flag(config, "track.mlflow"))
        return 0;

    if (!mlflow_variable(URI_VARIABLE))
        return error_input(error, "track.mlflow is true, but no server is named; set mlflow.uri "
                                  "or " URI_VARIABLE);
    return check_uri(mlflow_variable(URI_VARIABLE), URI_VARIABLE, error);
}

/* Of a URI that has passed the check. The caller frees it. */
static char *public_part(const char *uri, struct error *error)
{
    const size_t scheme = scheme_length(uri);
    const char *host = strrchr(uri, '@') ? strrchr(uri, '@') + 1 : uri + scheme;
    size_t length = strlen(host);

    while (host[length - 1] == '/')
        length--;
    return text_format(error, "%.*s%.*s", (int)scheme, uri, (int)length, host);
}

/* Credentials in the variable's URI are for the server that it names, and no other. */
static int take_userinfo(struct mlflow_server *server, struct error *error)
{
    const char *uri = mlflow_variable(URI_VARIABLE);

    if (!uri || !strchr(uri, '@') || check_uri(uri, URI_VARIABLE, error) < 0)
        return 0;

    const char *userinfo = uri + scheme_length(uri);
    char *named = public_part(uri, error);
    int result = named ? 0 : -1;

    if (named && strcmp(named, server->uri) == 0) {
        server->userinfo =
            text_format(error, "%.*s", (int)(strrchr(uri, '@') - userinfo), userinfo);
        result = server->userinfo ? 0 : -1;
    }
    free(named);
    return result;
}

/* The stored login must not go to a server that only somebody else's run names. */
static int take_stored_login(struct mlflow_server *server, const struct tracked_run *run,
                             bool is_from_variable, struct error *error)
{
    struct stat status;
    const bool is_own = stat(run->folder->path.text, &status) == 0 && status.st_uid == geteuid();

    if (server->userinfo || !(is_own || run->in_stint || is_from_variable))
        return 0;
    return credentials_read(&server->stored, error);
}

static const char *variable_or(const char *name, const char *fallback)
{
    return mlflow_variable(name) ? mlflow_variable(name) : fallback;
}

static int may_go_on(const void *run, struct error *error)
{
    return tracked_may_go_on(run, error);
}

/* A line break in it would begin a header of its own. */
static int check_header(const char *variable, struct error *error)
{
    const char *value = mlflow_variable(variable);

    if (value && strpbrk(value, "\r\n"))
        return error_input(error, "%s has a line break in it; remove that", variable);
    return 0;
}

int mlflow_server_open(struct mlflow_server *server, const struct tracked_run *run,
                       const char *fallback, struct error *error)
{
    const char *configured = config_text(run->config, "mlflow.uri");
    const char *variable = mlflow_variable(URI_VARIABLE);
    const char *uri = configured ? configured : variable ? variable : fallback;
    const char *workspace = mlflow_variable("MLFLOW_WORKSPACE");
    const char *insecure = mlflow_variable("MLFLOW_TRACKING_INSECURE_TLS");

    if (!uri)
        return 0;
    if (check_uri(uri, uri == variable ? URI_VARIABLE : "mlflow.uri", error) < 0 ||
        check_header("MLFLOW_TRACKING_TOKEN", error) < 0 ||
        check_header("MLFLOW_WORKSPACE", error) < 0)
        return -1;

    server->uri = public_part(uri, error);
    server->header = workspace ? text_format(error, "X-MLFLOW-WORKSPACE: %s", workspace) : NULL;
    if (!server->uri || (workspace && !server->header) || take_userinfo(server, error) < 0 ||
        take_stored_login(server, run, variable && strcmp(uri, variable) == 0, error) < 0)
        return -1;

    server->options = (struct http_options){
        .username = variable_or("MLFLOW_TRACKING_USERNAME", server->stored.username),
        .password = variable_or("MLFLOW_TRACKING_PASSWORD", server->stored.password),
        .token = mlflow_variable("MLFLOW_TRACKING_TOKEN"),
        .userinfo = server->userinfo,
        .server_certificate = mlflow_variable("MLFLOW_TRACKING_SERVER_CERT_PATH"),
        .client_certificate = mlflow_variable("MLFLOW_TRACKING_CLIENT_CERT_PATH"),
        .insecure = insecure && (strcasecmp(insecure, "true") == 0 || strcmp(insecure, "1") == 0),
        .header = server->header,
        .timeout = config_real(run->config, "mlflow.timeout_seconds"),
        .may_go_on = may_go_on,
        .context = run,
    };
    return 0;
}

void mlflow_server_close(struct mlflow_server *server)
{
    http_destroy(server->http);
    free(server->uri);
    free(server->userinfo);
    credentials_release(&server->stored);
    free(server->header);
}

/* What a server says of a failed login is left out: it may quote the credentials. */
static void describe_refusal(struct mlflow_server *server, long status, const json_t *answer,
                             struct error *error)
{
    const char *code = json_string_value(json_object_get(answer, "error_code"));
    const char *message = json_string_value(json_object_get(answer, "message"));

    snprintf(server->refusal, sizeof server->refusal, "%s", code ? code : "");
    error_describe(error, STINT_FAILED, "it answers with status %ld", status);
    if (status == 401 || status == 403)
        error_append(error, " (check MLFLOW_TRACKING_USERNAME and MLFLOW_TRACKING_PASSWORD, "
                            "~/.mlflow/credentials or MLFLOW_TRACKING_TOKEN, and the server's "
                            "allowed hosts)");
    else if (status / 100 == 3)
        error_append(error, " (a redirection; name the address that it leads to)");
    else if (code && message)
        error_append(error, " (%.300s)", message);

    secret_hide(error->message);
    for (char *letter = error->message; *letter; letter++) {
        if (iscntrl((unsigned char)*letter))
            *letter = ' ';
    }
}

static json_t *exchange(struct mlflow_server *server, const struct http_request *request,
                        struct error *error)
{
    struct http_answer answer;

    server->refusal[0] = '\0';
    if (!server->http)
        server->http = http_create(&server->options, error);
    if (!server->http || !request->url || http_send(server->http, request, &answer, error) < 0)
        return NULL;

    /* An upload is answered with nothing, or with whatever the server's framework makes of that. */
    if (answer.status / 100 == 2 && strcmp(request->method, "PUT") == 0)
        return json_null();

    json_t *parsed = json_loadb(answer.body, answer.size, JSON_ALLOW_NUL, NULL);
    if (answer.status / 100 == 2 && json_is_object(parsed))
        return parsed;

    if (answer.status / 100 == 2)
        error_describe(error, STINT_FAILED, "its answer is not MLflow's; is it a login page?");
    else
        describe_refusal(server, answer.status, parsed, error);
    json_decref(parsed);
    return NULL;
}

/* `head`, then `tail` with %-escapes for all but its slashes. The caller frees it. */
static char *url_of(const struct mlflow_server *server, const char *head, const char *tail,
                    struct error *error)
{
    char *escaped = memory_allocate(3 * strlen(tail) + 1, 1, error);

    for (char *next = escaped; next && *tail; tail++) {
        const unsigned char letter = (unsigned char)*tail;

        if (letter < 128 && (isalnum(letter) || strchr("-._/", letter)))
            *next++ = *tail;
        else
            next += snprintf(next, sizeof "%00", "%%%02X", letter);
    }

    char *url = escaped ? text_format(error, "%s/api/2.0/%s%s", server->uri, head, escaped) : NULL;
    free(escaped);
    return url;
}

json_t *mlflow_get(struct mlflow_server *server, const char *call, const char *name,
                   const char *value, struct error *error)
{
    char head[128];

    snprintf(head, sizeof head, "mlflow/%s?%s=", call, name);
    char *url = url_of(server, head, value, error);
    json_t *answer = exchange(server, &(struct http_request){"GET", .url = url}, error);

    free(url);
    return answer;
}

json_t *mlflow_post(struct mlflow_server *server, const char *call, json_t *body,
                    struct error *error)
{
    char *url = url_of(server, "mlflow/", call, error);
    char *text = json_dumps(body, JSON_COMPACT);
    json_t *answer = NULL;

    if (text)
        answer = exchange(
            server, &(struct http_request){"POST", url, "application/json", text, strlen(text)},
            error);
    else
        error_describe(error, STINT_FAILED, "a name for %s is not UTF-8 text", call);

    json_decref(body);
    free(text);
    free(url);
    return answer;
}

static int drop_answer(json_t *answer)
{
    const int result = answer ? 0 : -1;

    json_decref(answer);
    return result;
}

int mlflow_tell(struct mlflow_server *server, const char *call, json_t *body, struct error *error)
{
    return drop_answer(mlflow_post(server, call, body, error));
}

int mlflow_put_artifact(struct mlflow_server *server, const char *path, const void *bytes,
                        size_t size, struct error *error)
{
    char *url = url_of(server, "mlflow-artifacts/artifacts/", path, error);
    const int result = drop_answer(exchange(
        server, &(struct http_request){"PUT", url, "application/octet-stream", bytes, size},
        error));

    free(url);
    return result;
}
