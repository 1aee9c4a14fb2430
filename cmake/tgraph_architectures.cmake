# The stock architectures: a line for each, with its type in tgraph::models and its header.
#
#   JOINS name        shares that one's step kernel, which is most of the compile time. Use it if their stages are alike.
#   BORROWS name...   takes the kernels of the stages that it has in common with those.
#   DRAFTS name       has a multi-token-prediction head, models::nextn, which shares the step kernel of that name.

tgraph_stock(llama         llama.hpp)
tgraph_stock(qwen2         qwen.hpp      JOINS llama)
tgraph_stock(qwen3         qwen.hpp)
tgraph_stock(qwen3moe      qwen3moe.hpp)
tgraph_stock(qwen3next     qwen35.hpp    JOINS qwen35moe DRAFTS drafters)
tgraph_stock(qwen35        qwen35.hpp    DRAFTS drafters)
tgraph_stock(qwen35moe     qwen35.hpp    BORROWS qwen3moe qwen35 DRAFTS drafters)
tgraph_stock(phi3          phi3.hpp      JOINS llama)
tgraph_stock(mistral3      mistral3.hpp  JOINS llama)
tgraph_stock(gemma3        gemma3.hpp)
tgraph_stock(gemma4        gemma4.hpp    BORROWS gemma3 qwen3moe)
tgraph_stock(gemma4_moe    gemma4.hpp    JOINS gemma4)
tgraph_stock(gemma4_e      gemma4.hpp    JOINS gemma4)
tgraph_stock(gpt_oss       gpt_oss.hpp   BORROWS qwen3moe)
tgraph_stock(mixtral       mixtral.hpp   JOINS gpt_oss)
tgraph_stock(bert          bert.hpp      BORROWS qwen3)
tgraph_stock(bert_reranker bert.hpp      JOINS bert)
tgraph_stock(dflash        drafters/dflash.hpp JOINS bert)
tgraph_stock(lfm2moe       lfm2.hpp      BORROWS qwen3moe)
tgraph_stock(lfm2          lfm2.hpp      JOINS lfm2moe)
tgraph_stock(glm4moe       glm4moe.hpp   JOINS lfm2moe DRAFTS lfm2moe)
tgraph_stock(deepseek2     deepseek2.hpp BORROWS glm4moe DRAFTS deepseek2)
tgraph_stock(deepseek4     deepseek4.hpp BORROWS deepseek2 DRAFTS deepseek4)
tgraph_stock(deepseek4_drafter drafters/deepseek4_drafter.hpp JOINS deepseek4 DRAFTS deepseek4)
tgraph_stock(qwen4exp      qwen4exp.hpp  BORROWS qwen3moe qwen35 qwen35moe DRAFTS qwen4exp)
