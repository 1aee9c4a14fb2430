// Prints llama.cpp's logits for a text's last token but one, and for the drafter's block after it:
//   llama_drafts TARGET DRAFTER BLOCK MASK TOKEN...
#include <llama.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static struct llama_context* open_context(const char* path, struct llama_context* target) {
  struct llama_context_params wanted = llama_context_default_params();
  wanted.n_ctx = 256;
  wanted.n_threads = wanted.n_threads_batch = 1;
  wanted.ctx_other = target;
  struct llama_model* model = llama_model_load_from_file(path, llama_model_default_params());
  struct llama_context* context = model != NULL ? llama_init_from_model(model, wanted) : NULL;
  if (context == NULL) exit(1);
  return context;
}

/// The batch holds positions from `first` on. Prints the logits of the last `outputs`.
static void decode(struct llama_context* context, struct llama_batch_ext* batch, int first, int count, int outputs) {
  for (int i = 0; i < count; ++i) {
    const llama_pos position = first + i;
    llama_batch_ext_set_pos(batch, i, &position);
    llama_batch_ext_set_output_logits(batch, i, outputs > 0);
  }
  if (llama_process(context, LLAMA_PROCESS_TYPE_DECODE, batch) != 0) exit(1);
  llama_batch_ext_clear(batch);
  const int vocabulary = llama_vocab_n_tokens(llama_model_get_vocab(llama_get_model(context)));
  for (int row = count - outputs; row < count; ++row)
    for (int id = 0; id < vocabulary; ++id) printf("%.9g\n", llama_get_logits_ith(context, row)[id]);
}

int main(int count, char** words) {
  struct llama_context* target = open_context(words[1], NULL);
  struct llama_context* drafter = open_context(words[2], target);
  const int block = atoi(words[3]);
  const int known = count - 6;
  const int32_t* layers = llama_model_target_layer_ids(llama_get_model(drafter));
  const size_t taps = llama_model_target_layer_ids_n(llama_get_model(drafter));
  const size_t width = llama_model_n_embd(llama_get_model(target));

  struct llama_batch_ext* batch = llama_batch_ext_init(target);
  for (size_t tap = 0; tap < taps; ++tap) llama_set_embeddings_layer_inp(target, layers[tap], true);
  for (int i = 0; i < known; ++i) llama_batch_ext_add_token(batch, 0, atoi(words[5 + i]));
  decode(target, batch, 0, known, 1);

  llama_set_causal_attn(drafter, false);
  batch = llama_batch_ext_init(drafter);
  for (int i = 0; i < known; ++i) {
    float joined[taps * width];
    for (size_t tap = 0; tap < taps; ++tap)
      memcpy(joined + tap * width, llama_get_embeddings_layer_inp(target, layers[tap]) + i * width,
             width * sizeof(float));
    llama_batch_ext_add_embd(batch, 0, (struct llama_embd){joined, 1, taps * width});
  }
  decode(drafter, batch, 0, known, 0);

  for (int i = 0; i < block; ++i) llama_batch_ext_add_token(batch, 0, atoi(words[i == 0 ? count - 1 : 4]));
  decode(drafter, batch, known, block, block);
}
