/* Answers a question through the C API: chat_in_c MODEL QUESTION */
#include <stdio.h>
#include <stdlib.h>
#include <tgraph/tgraph.h>

static void check(const tgraph_error* error) {
  if (error == NULL) return;
  fprintf(stderr, "%s\n", tgraph_error_get_message(error));
  exit(1);
}

int main(int count, char** arguments) {
  if (count != 3) return fputs("usage: chat_in_c MODEL QUESTION\n", stderr), 2;
  tgraph_engine* engine = NULL;
  check(tgraph_engine_load(arguments[1], NULL, &engine));

  const tgraph_message question = {.role = TGRAPH_USER, .text = arguments[2]};
  const tgraph_request request = {.size = sizeof request, .messages = &question, .message_count = 1, .max_tokens = 200};
  check(tgraph_submit(engine, &request, NULL));
  while (tgraph_wait(engine, 0)) {
    const tgraph_event* events = NULL;
    size_t event_count = 0;
    check(tgraph_poll(engine, &events, &event_count));
    for (size_t i = 0; i < event_count; ++i) {
      check(events[i].failure);
      fwrite(events[i].text, 1, events[i].text_bytes, stdout);
    }
    fflush(stdout);
  }
  putchar('\n');
  tgraph_engine_free(engine);
}
