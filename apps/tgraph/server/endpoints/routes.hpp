#pragma once

#include <utility>

#include "embeddings.hpp"
#include "server/job.hpp"

// The paths that take a POST. llama-server has OpenAI's without the version too.
namespace cli::server {

inline constexpr std::pair<const char*, job_reader> generating_routes[] = {
    {"/v1/chat/completions", read_chat_completion},
    {"/chat/completions", read_chat_completion},
    {"/v1/completions", read_completion},
    {"/v1/responses", read_response},
    {"/responses", read_response},
    {"/v1/messages", read_message},
    {"/completion", read_native_completion},
    {"/completions", read_native_completion},
    {"/infill", read_infill}};

inline constexpr std::pair<const char*, embedding_query> embedding_routes[] = {{"/v1/embeddings", answer_embeddings},
                                                                               {"/v1/rerank", answer_rerank},
                                                                               {"/v1/reranking", answer_rerank},
                                                                               {"/rerank", answer_rerank},
                                                                               {"/reranking", answer_rerank}};

inline constexpr std::pair<const char*, query> query_routes[] = {{"/v1/messages/count_tokens", count_message_tokens},
                                                                 {"/tokenize", tokenize},
                                                                 {"/detokenize", detokenize},
                                                                 {"/apply-template", apply_template}};

}  // namespace cli::server
