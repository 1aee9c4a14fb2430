/* tgraph for C, and for any language that can call it. Link libtgraph.so, which CMake knows as tgraph::c. */
#ifndef TGRAPH_H
#define TGRAPH_H

/* NOLINTBEGIN(modernize-*) */
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* A call that can fail returns null, or an error that the caller frees. Text is UTF-8. */
typedef struct tgraph_error tgraph_error;

typedef enum tgraph_error_kind {
  TGRAPH_BAD_ARGUMENT,
  TGRAPH_BAD_FILE,
  TGRAPH_CONTEXT_FULL,
  TGRAPH_OUT_OF_MEMORY,
  TGRAPH_DEVICE_FAILURE
} tgraph_error_kind;

tgraph_error_kind tgraph_error_get_kind(const tgraph_error* error);
const char* tgraph_error_get_message(const tgraph_error* error);
void tgraph_error_free(tgraph_error* error);

/* A model with its tokenizer and its queue of requests. One thread at a time polls it, and any may make the other
 * calls. */
typedef struct tgraph_engine tgraph_engine;

typedef enum tgraph_device { TGRAPH_AUTOMATIC, TGRAPH_CPU, TGRAPH_CUDA, TGRAPH_WEBGPU } tgraph_device;

/* In each struct of options, `size` is its sizeof, so that it can grow, and 0 or null is a member's default. */
typedef struct tgraph_load_options {
  size_t size;
  int32_t device;              /* A tgraph_device. */
  int32_t context;             /* The trained length, but at most 4096. */
  int32_t sequences;           /* Requests that run at once: 1. */
  int32_t threads;             /* One a core. */
  int64_t cache_tokens;        /* A context for each sequence. */
  const char* chat_template;   /* Jinja, in place of the model's. */
  const char* const* adapters; /* LoRA: PEFT folders or GGUF files. */
  size_t adapter_count;
  size_t gpu_memory; /* The most bytes to take on the GPU: nearly all that are free. */
} tgraph_load_options;

/* `path` is a GGUF file or a Hugging Face folder. `options` may be null. */
tgraph_error* tgraph_engine_load(const char* path, const tgraph_load_options* options, tgraph_engine** engine);
void tgraph_engine_free(tgraph_engine* engine);

/* Both set `*count` to all that there is, and write as much of it as there is `room` for. */
tgraph_error* tgraph_tokenize(const tgraph_engine* engine, const char* text, size_t bytes, bool add_start,
                              int32_t* tokens, size_t room, size_t* count);
tgraph_error* tgraph_detokenize(const tgraph_engine* engine, const int32_t* tokens, size_t token_count, char* text,
                                size_t room, size_t* count);

typedef struct tgraph_tool_call {
  const char* name;
  const char* arguments; /* A JSON object. */
  const char* id;
} tgraph_tool_call;

typedef enum tgraph_role { TGRAPH_SYSTEM, TGRAPH_USER, TGRAPH_ASSISTANT, TGRAPH_TOOL } tgraph_role;

typedef struct tgraph_message {
  int32_t role; /* A tgraph_role. */
  const char* text;
  const char* reasoning;
  const tgraph_tool_call* tool_calls;
  size_t tool_call_count;
  const char* tool_call_id;
} tgraph_message;

/* It has one of a prompt, tokens and messages, and at most one constraint. All that it points to is copied. */
typedef struct tgraph_request {
  size_t size;
  const char* prompt;
  const int32_t* tokens;
  size_t token_count;
  const tgraph_message* messages;
  size_t message_count;
  const char* const* tools; /* Each in OpenAI's JSON. */
  size_t tool_count;

  int32_t max_tokens; /* Until it ends. */
  float temperature;  /* Greedy. The filters and the penalties are off. */
  int32_t top_k;
  float top_p;
  float min_p;
  float repetition_penalty;
  float presence_penalty;
  float frequency_penalty;
  uint64_t seed;
  const char* const* stop_strings;
  size_t stop_string_count;

  const char* json_schema;
  const char* regex;
  const char* gbnf;
  bool requires_call;

  const float* adapter_scales; /* One for each adapter: 1. */
  size_t adapter_scale_count;
} tgraph_request;

tgraph_error* tgraph_submit(tgraph_engine* engine, const tgraph_request* request, uint64_t* id);
tgraph_error* tgraph_cancel(tgraph_engine* engine, uint64_t id);

typedef enum tgraph_state {
  TGRAPH_RUNNING,
  TGRAPH_STOP_TOKEN,
  TGRAPH_TOKEN_LIMIT,
  TGRAPH_CONTEXT_LIMIT,
  TGRAPH_CANCELLED,
  TGRAPH_STOP_STRING,
  TGRAPH_FAILED
} tgraph_state;

/* A token of an answer, or its end, which comes once and last. Texts are what this adds, and end in a zero byte. */
typedef struct tgraph_event {
  uint64_t request;
  tgraph_state state;
  int32_t token; /* -1 at the end. */
  const char* text;
  size_t text_bytes;
  const char* reasoning;
  size_t reasoning_bytes;
  const tgraph_tool_call* tool_calls;
  size_t tool_call_count;
  int32_t prompt_tokens; /* These two at the end. */
  int32_t cached_tokens;
  const tgraph_error* failure; /* With TGRAPH_FAILED. The engine owns it. */
} tgraph_event;

/* Whether there is work for tgraph_poll. If not, it waits so long for a request. */
bool tgraph_wait(tgraph_engine* engine, int32_t milliseconds);

/* Runs one step, and gives its events, which are valid until the next poll. */
tgraph_error* tgraph_poll(tgraph_engine* engine, const tgraph_event** events, size_t* count);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*) */

#endif
