// The only file that includes CLI11, which is slow to compile.
#include "arguments.hpp"

#include <unistd.h>

#include <algorithm>
#include <random>

#include "commands.hpp"
#include "files.hpp"
#include "flags/habits.hpp"
#include "flags/kinds.hpp"

namespace cli {
namespace {

constexpr const char* chat_group = "Chat";

CLI::App& add_command(CLI::App& app, const std::string& name, const std::string& help, arguments& result,
                      void (*command)(const arguments&)) {
  CLI::App& subcommand = *app.add_subcommand(name, help);
  subcommand.allow_extras();  // To suggest the nearest flag.
  add_value(subcommand, "MODEL", "", "A GGUF file, a Hugging Face folder, or OWNER/NAME[:Q4_K_M] on the hub",
            [&result](const std::string& word) { result.loose_words.push_back(word); });
  add_text(subcommand, "-m,--model", "MODEL", "The same", result.model);
  add_value(subcommand, "--hf-repo", "OWNER/NAME", "The same, on the hub; also -hf",
            [&result](const std::string& name) {
              result.model = name;
              result.is_on_hub = true;
            })
      ->excludes("--model");
  add_text(subcommand, "--hf-file", "FILE", "A GGUF file in that repository", result.hub_file);
  subcommand.preparse_callback([&result, command](std::size_t) { result.command = command; });
  return subcommand;
}

void add_model_flags(CLI::App& app, arguments& result, const std::string& default_context) {
  using tgraph::device, tgraph::lowering, tgraph::format_id;
  tgraph::options& options = result.options;
  app.option_defaults()->group("Loading");
  add_choice(app, "--device", "Where the model runs", options.device,
             {{"auto", device::automatic}, {"cpu", device::cpu}, {"cuda", device::cuda}, {"webgpu", device::webgpu}});
  add_choice(app, "--lowering", "How a GPU decodes", options.lowering,
             {{"auto", lowering::automatic}, {"persistent", lowering::persistent}, {"kernels", lowering::kernels}});
  add_number(app, "-c,--context,--ctx-size", "The most tokens in a sequence (default: " + default_context + ")",
             options.context);
  add_number(app, "--cache-tokens", "The size of the KV cache (default: a context for each sequence)",
             options.cache_tokens);
  add_number(app, "--batch,--ubatch-size", "The most tokens in one step (default: 2048 on a GPU, 512 on the CPU)",
             options.batch, {.least = 1});
  add_size(app, "--gpu-memory", "The most to take on each GPU, such as 12G (default: nearly all that is free)",
           options.gpu_memory);
  add_number(app, "--cached-experts", "Of each layer in host memory, how many the GPU keeps (default: those that fit)",
             options.cached_experts, {.takes_minus_one = true});
  add_number(app, "-t,--threads", "CPU threads (default: one a core)", options.threads,
             {.most = 1024, .takes_minus_one = true});
  const std::vector<std::pair<std::string, tgraph::cache_type>> caches{{"f16", tgraph::cache_type::f16},
                                                                       {"q8_0", tgraph::cache_type::q8_0},
                                                                       {"q4_0", tgraph::cache_type::q4_0},
                                                                       {"fp8", tgraph::cache_type::fp8}};
  add_choice(app, "--cache-type", "How keys and values are kept", options.cache_type, caches);
  add_choice(app, "--prefill-type", "How long steps multiply quantised weights", options.prefill_type,
             {{"auto", tgraph::prefill_type::automatic},
              {"float", tgraph::prefill_type::floating_point},
              {"int8", tgraph::prefill_type::integer}});
  add_choice(app, "--quantize", "Convert F32, F16 and BF16 matrices at load", result.quantize,
             {{"q8_0", format_id::q8_0}, {"q4_0", format_id::q4_0}, {"fp8", format_id::fp8}});
  add_each(app, "--lora", "PATH,...", "LoRA adapters: PEFT folders or GGUF files",
           [&result](const std::string& path) { result.adapters.push_back({path}); });
  add_each(app, "--lora-scaled", "PATH:X,...", "Likewise, each with a scale", [&result](const std::string& text) {
    const std::size_t colon = text.rfind(':');
    if (colon == std::string::npos) throw usage_error("\"" + text + "\" should be PATH:SCALE");
    result.adapters.push_back({text.substr(0, colon), bounds<float>{-1000, 1000}.parse(text.substr(colon + 1))});
  });

  app.option_defaults()->group("As in llama.cpp");
  add_value(app, "--n-gpu-layers,--gpu-layers", "N", "Layers on the GPU, or all (default: those that fit); also -ngl",
            [&options](const std::string& text) {
              if (text != "auto" && text != "-1")
                options.gpu_layers = text == "all" ? tgraph::all_layers : bounds<int>{}.parse(text);
            });
  add_number(app, "--n-cpu-moe", "Layers whose experts stay in host memory (default: those that must); also -ncmoe",
             options.host_expert_layers, {.takes_minus_one = true});
  app.add_flag_callback(
         "--cpu-moe", [&options] { options.host_expert_layers = tgraph::all_layers; }, "All of them do; also -cmoe")
      ->excludes("--n-cpu-moe");
  add_choice(app, "--cache-type-k", "With --cache-type-v, the same as --cache-type", options.cache_type, caches);
  add_choice(app, "--cache-type-v", "Likewise", result.value_cache_type, caches);

  app.option_defaults()->group("Several devices");
  add_value(
      app, "--split,--tensor-split", "3,1,1", "A share of the model for each GPU, or each group of CPU threads",
      [&options](const std::string& list) { options.split = parse_list<double>(list, {.least = 1e-6, .most = 1e12}); });
  add_choice(app, "--split-mode", "What each gets: a slice of every layer, or whole layers", options.split_mode,
             {{"tensor", tgraph::split_mode::tensor}, {"layer", tgraph::split_mode::layer}});

  using tgraph::draft;
  app.option_defaults()->group("Speculation");
  add_choice(app, "--draft", "Where drafts come from", options.draft,
             {{"none", draft::none}, {"mtp", draft::mtp}, {"lookup", draft::lookup}});
  add_text(app, "--draft-model,--model-draft", "MODEL",
           "Drafts come from this: DFlash, a prediction head or a smaller model; also -md", result.draft_model);
  add_choice(app, "--draft-length", "Whether steps check as many drafts as prove quickest, or all",
             result.generation.adapts_drafts, {{"auto", true}, {"fixed", false}});
  add_choice(app, "--draft-sampling", "Where a model's drafts are sampled", result.generation.drafts_on_host,
             {{"device", false}, {"host", true}});
  add_number(app, "--snapshots",
             "One more than the most drafts in a step, and the recurrent states kept (default: 4 with drafts)",
             options.snapshots, {.least = 1, .most = 16});
}

void add_text_flags(CLI::App& app, arguments& result) {
  add_value(app, "TEXT", "", "The text (default: standard input)",
            [&result](const std::string& word) { result.loose_words.push_back(word); });
  add_text(app, "-p,--prompt", "TEXT", "The same", result.text);
  add_text(app, "-f,--file", "FILE", "A file with the text; - for standard input", result.text_file);
}

CLI::Option* add_token_flag(CLI::App& app, arguments& result) {
  return add_value(app, "--tokens", "1,2,3", "Token ids",
                   [&result](const std::string& list) { result.tokens = parse_list<tgraph::token>(list); });
}

void add_constraint_flags([[maybe_unused]] CLI::App& app, [[maybe_unused]] arguments& result) {
#ifdef TGRAPH_WITH_GRAMMAR
  app.option_defaults()->group("Constraints");
  const auto add = [&](const char* name, const std::string& kind, const char* help, constraint_kind constraint) {
    add_value(app, name, kind, help, [&result, constraint, is_file = kind == "FILE"](const std::string& text) {
      if (std::exchange(result.constraint, constraint) != constraint_kind::none)
        throw usage_error("give only one constraint");
      (is_file ? result.grammar_file.emplace() : result.grammar) = text;
    });
  };
  add("-j,--json-schema", "JSON", "The answer is JSON of this schema", constraint_kind::json_schema);
  add("--json-schema-file", "FILE", "The same, from a file", constraint_kind::json_schema);
  add("--regex", "PATTERN", "The answer matches this", constraint_kind::regex);
  add("--grammar", "GBNF", "The answer follows this grammar", constraint_kind::gbnf);
  add("--grammar-file", "FILE", "The same, from a file", constraint_kind::gbnf);
#endif
}

[[maybe_unused]] void add_server_flags(CLI::App& app, arguments& result) {
  server_arguments& server = result.server;
  add_text(app, "--host", "ADDRESS", "Where to listen (default 127.0.0.1)", server.host);
  add_number_with_default(app, "--port", "0 takes any that is free", server.port, {.most = 65535});
  add_text(app, "-a,--alias", "NAME", "The model's name in replies", server.alias);
  add_number(app, "--parallel", "Requests at once; also -np (default: 256 on a GPU, 8 on the CPU, as memory allows)",
             server.sequences, {.least = 1, .most = 1024, .takes_minus_one = true});
  add_list(app, "--api-key", "KEY", "Requests need one of these", server.keys);
  add_text(app, "--api-key-file", "FILE", "Likewise, with a key on each line", server.key_file);
  add_list(app, "--allowed-hosts", "NAME", "Names beside localhost that the Host header may have",
           server.allowed_hosts);
  add_list(app, "--cors-origins", "ORIGIN", "Sites whose pages may use it, such as https://example.org",
           server.origins);
  app.add_flag("--embeddings,--embedding,--reranking,--rerank", result.options.embeddings,
               "Serve a decoder's embeddings in place of text (default: if its files pool them)");
  app.add_flag("--lora-init-without-apply")->description("Apply adapters only to requests that name them");
  app.add_flag_callback("--no-webui", [&server] { server.has_page = false; }, "Leave the chat page out");
}

/// `default_words` come before each usual value in the help.
void add_sampling_flags(CLI::App& app, tgraph::sampling_options& sampling, const std::string& default_words) {
  app.option_defaults()->group("Sampling");
  const auto add = [&]<number Number>(const char* name, const std::string& help, Number& target, bounds<Number> range) {
    add_number(app, name, help + " (" + default_words + ' ' + spell(target) + ")", target, range);
  };
  add("--temp,--temperature", "Temperature; 0 always takes the likeliest token", sampling.temperature, {.most = 1000});
  add("--top-k", "Keep the N likeliest tokens; 0 keeps all", sampling.top_k, {});
  add("--top-p", "Keep the likeliest tokens that sum to X", sampling.top_p, {.least = 1e-9F, .most = 1});
  add("--min-p", "Keep tokens at least X times as likely as the first", sampling.min_p, {.most = 1});
  add("--repeat-penalty", "Divides the logits of the text's tokens", sampling.repetition_penalty,
      {.least = 1e-3F, .most = 1000});
  add("--presence-penalty", "Taken from the logits of the answer's tokens", sampling.presence_penalty,
      {.least = -100, .most = 100});
  add("--frequency-penalty", "Likewise, for each time that they occur", sampling.frequency_penalty,
      {.least = -100, .most = 100});
  add_number(app, "--repeat-last-n", "The penalties see the last N tokens (default 0: all)", sampling.penalty_window,
             {.takes_minus_one = true});
  add_number(app, "-s,--seed", "Makes the sampling repeatable (default: random)", sampling.seed,
             {.takes_minus_one = true});
  add_choice(app, "--sampling", "Where tokens are sampled", sampling.on_host, {{"device", false}, {"host", true}});
}

void add_chat_flags(CLI::App& app, arguments& result) {
  app.option_defaults()->group(chat_group);
  add_text(app, "--system,--system-prompt", "TEXT", "The system prompt (default: the chat template's)", result.system);
  add_choice(app, "--reasoning", "Whether a model that can think does", result.prompt.thinking,
             {{"auto", std::nullopt}, {"on", true}, {"off", false}});
  add_text(app, "--chat-template-kwargs", "JSON", "An object of variables for the chat template",
           result.prompt.arguments);
  std::vector<std::pair<std::string, std::string>> formats;
  for (const std::string_view name : tgraph::chat_format::names()) formats.emplace_back(name, name);
  add_choice(app, "--chat-format,--chat-template", "A built-in template in place of the model's", result.chat_format,
             formats);
  add_text(app, "--chat-template-file", "FILE", "A Jinja template in place of the model's", result.chat_template_file)
      ->excludes("--chat-format");
}

void add_generation_flags(CLI::App& app, arguments& result) {
  add_number(app, "-n,--max-tokens,--n-predict,--predict", "The most tokens in an answer (default: until it ends)",
             result.generation.max_tokens, {.takes_minus_one = true});
  app.add_option("--stop", result.generation.stop_strings, "End an answer before this text; may be repeated")
      ->type_name("TEXT")
      ->allow_extra_args(false);
  add_chat_flags(app, result);
  add_sampling_flags(app, result.generation.sampling, "default: the model's, or");
}

void add_bench_flags(CLI::App& app, arguments& result) {
  bench_arguments& bench = result.bench;
  constexpr bounds<int> length{.most = 1'000'000'000};  // Any two add up without overflow.
  add_number_with_default(app, "-p,--prompt-tokens", "Prompt length; 0 leaves the test out", bench.prompt, length);
  add_number_with_default(app, "-n,--decode-tokens", "Tokens to decode; 0 leaves the test out", bench.generated,
                          length);
  add_number_with_default(app, "-d,--depth", "Tokens already in the cache", bench.depth, length);
  add_number_with_default(app, "--sequences", "Sequences, fed together", result.options.sequences, {.least = 1});
  app.add_flag("--sample", bench.samples, "Add a test that generates, with the flags for sampling and drafts")
      ->excludes("--sequences");
  add_number(app, "--verify", "Add a test of steps that each check N tokens and keep one", bench.verified,
             {.least = 2, .most = 16});
  CLI::Option* requests = add_number(app, "--requests", "Instead, time N requests of -p and -n tokens, with sampling",
                                     bench.requests, {.least = 1, .most = 1 << 24})
                              ->excludes("--sequences", "--depth", "--sample", "--verify");
  add_number(app, "--concurrency", "Requests at a time (default 1)", bench.concurrency, {.least = 1, .most = 4096})
      ->needs(requests);
  add_number(app, "--shared", "Tokens at the start of the prompts that are the same", bench.shared, length)
      ->needs(requests);
  app.add_flag("--json", bench.json, "Print one JSON object a line");
  app.final_callback([&bench] {
    if (bench.prompt == 0 && bench.generated == 0) throw CLI::ValidationError("-p 0 and -n 0 leave no test to run");
    if (bench.generated == 0 && (bench.samples || bench.verified > 0))
      throw CLI::ValidationError("-n 0 leaves --sample and --verify no steps to time");
    if (bench.requests > 0 && (bench.prompt == 0 || bench.generated == 0))
      throw CLI::ValidationError("--requests needs at least one token from each of -p and -n");
    if (bench.shared > bench.prompt) throw CLI::ValidationError("--shared is longer than the prompts of -p");
  });
  add_sampling_flags(app, result.generation.sampling, "default");
}

void add_commands(CLI::App& app, arguments& result) {
  const std::string usual_context = "the trained length, at most 4096";

  CLI::App& run = add_command(app, "run", "Answer a prompt, or continue it", result, cli::run);
  add_text_flags(run, result);
  CLI::Option* raw = run.add_flag("--raw", result.raw, "Continue the text even if the model has a chat template");
  run.add_flag("--special", result.special, "Read spellings such as <|im_start|> as their tokens")->needs(raw);
  add_generation_flags(run, result);
  for (CLI::Option* flag : run.get_options())
    if (flag->get_group() == chat_group) raw->excludes(flag);
  add_constraint_flags(run, result);
  const std::string longest_context = "the trained length, as far as memory allows";
  add_model_flags(run, result, "the prompt and the answer, or without -n " + longest_context);

  CLI::App& chat = add_command(app, "chat", "Hold a conversation", result, cli::chat);
  add_generation_flags(chat, result);
  add_constraint_flags(chat, result);
  add_model_flags(chat, result, longest_context);

#ifdef TGRAPH_WITH_SERVER
  CLI::App& serve = add_command(app, "serve", "Serve OpenAI's, Anthropic's and llama-server's APIs, and a chat page",
                                result, cli::serve);
  add_server_flags(serve, result);
  add_generation_flags(serve, result);
  serve.remove_option(serve.get_option("--system"));
  add_model_flags(serve, result, longest_context);
#endif

  add_command(app, "download", "Fetch a model from the hub, and print its path", result, cli::download);

  CLI::App& embed = add_command(app, "embed", "Print a text's embedding, or a reranker's score", result, cli::embed);
  add_text_flags(embed, result);
  embed.add_flag("--lines", result.embeds_lines, "Each line is a text");
  add_text(embed, "--query", "TEXT", "What a reranker scores each text against", result.query);
  add_token_flag(embed, result)->excludes("--prompt", "--file", "--lines", "--query");
  add_text(embed, "--out", "FILE", "Gets little-endian f32 [texts][size], in place of JSON on standard output",
           result.out);
  add_model_flags(embed, result, "the longest text");

  CLI::App& logits = add_command(app, "logits", "Write the logits after each token", result, cli::logits);
  add_token_flag(logits, result)->required();
  add_text(logits, "--out", "FILE", "Gets little-endian f32 [tokens][vocabulary]", result.out)->required();
  add_model_flags(logits, result, "the tokens given");

  CLI::App& perplexity = add_command(app, "perplexity", "Measure the perplexity of a text", result, cli::perplexity);
  add_text_flags(perplexity, result);
  add_model_flags(perplexity, result, usual_context);

  CLI::App& plan =
      add_command(app, "plan", "Show the stages, what each fused, and the memory needed", result, cli::plan);
  plan.add_flag("--dot", result.dot, "Print a Graphviz graph");
  plan.add_flag("--profile", result.profile, "Load the model, and time each stage");
  add_text(plan, "--target", "GPU", "Plan for a GPU that need not be here: sm_80|sm_86|sm_89|sm_90|sm_100|sm_120",
           result.options.target)
      ->excludes("--profile");
  add_number_with_default(plan, "-p,--step-tokens", "Tokens in the step to show", result.step_tokens,
                          {.least = 1, .most = 1 << 16});
  add_number_with_default(plan, "-d,--depth", "Tokens already in the cache, for --profile", result.bench.depth,
                          {.most = 1 << 24});
  add_number_with_default(plan, "--sequences", "Sequences to plan memory for", result.options.sequences, {.least = 1});
  add_model_flags(plan, result, longest_context);

  CLI::App& bench = add_command(app, "bench", "Measure prompt and decode speed", result, cli::bench);
  add_bench_flags(bench, result);
  add_model_flags(bench, result, "the depth and the longer test");

  add_text_flags(add_command(app, "tokenize", "Print the token ids of a text", result, cli::tokenize), result);
}

/// Says which of the words without a flag are the model and the text, and checks what no single flag can.
void settle(const CLI::App& command, arguments& result) {
  const auto is_given = [&](const char* flag) { return result.given_flags.contains(flag); };
  if (is_given("--lora-init-without-apply"))
    for (tgraph::adapter_file& each : result.adapters) each.scale = 0;
  std::span<const std::string> words = result.loose_words;
  if (!is_given("--model") && !result.is_on_hub) {
    if (words.empty()) throw CLI::RequiredError("MODEL");
    result.model = words.front();
    words = words.subspan(1);
  }
  if (command.get_option_no_throw("TEXT") != nullptr) {
    const std::size_t texts =
        words.size() + std::ranges::count_if(std::array{"--prompt", "--file", "--tokens"}, is_given);
    result.is_piped = texts == 0 && isatty(STDIN_FILENO) == 0;
    if (texts != 1 && !result.is_piped) throw CLI::ValidationError(std::string(one_text));
    if (!words.empty()) result.text = words.front();
  } else if (!words.empty()) {
    throw CLI::ValidationError("the model is given twice");
  }
  if ((is_given("--cache-type-k") || is_given("--cache-type-v")) &&
      result.value_cache_type != result.options.cache_type)
    throw CLI::ValidationError("-ctk and -ctv must name the same type");
}

}  // namespace

std::optional<arguments> parse_arguments(int count, const char* const* words) {
  arguments result;
  result.generation.sampling.seed = std::random_device{}();

  CLI::App app("Runs language models on an NVIDIA GPU or the CPU.", "tgraph");
  app.set_version_flag("--version", "tgraph " TGRAPH_VERSION);
  app.require_subcommand(0, 1);  // With a least of 1, a misspelt command would be reported as a missing one.
  add_commands(app, result);
  app.footer(
      "Each subcommand has its own --help. For example:\n"
      "  tgraph run HuggingFaceTB/SmolLM2-135M-Instruct \"Why is the sky blue?\"\n"
      "  tgraph serve model.gguf --port 8080\n"
      "  tgraph bench model.gguf -p 0 -n 128");

  try {
    app.parse(without_habits(app, {words + std::min(count, 1), words + count}));
    if (result.command == nullptr) throw CLI::RequiredError("A subcommand");
    refuse_extras(*app.get_subcommands().front());
    for (const CLI::Option* flag : app.get_subcommands().front()->parse_order()) {
      result.given_flags.insert(flag->get_name());
      result.asks_for_chat |= flag->get_group() == chat_group;
    }
    settle(*app.get_subcommands().front(), result);
    return result;
  } catch (const CLI::CallForHelp&) {
    print(app.help());
  } catch (const CLI::CallForVersion& version) {
    print(std::string(version.what()) + '\n');
  } catch (const CLI::ParseError& error) {
    const std::string command =
        count > 1 && find_subcommand(app, words[1]) != nullptr ? std::string(words[1]) + ' ' : "";
    throw usage_error(std::string(error.what()) + "\nSee \"tgraph " + command + "--help\".");
  }
  return std::nullopt;
}

}  // namespace cli
